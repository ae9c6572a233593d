"""Lets a test prove which glibc each process of a Python scenario runs on."""

import ctypes
import os


def require_expected_glibc() -> None:
    """If HOST_GLIBC is set, exits on any other version."""
    get_version = ctypes.CDLL(None).gnu_get_libc_version
    get_version.restype = ctypes.c_char_p
    version = get_version().decode()
    expected = os.environ.get("HOST_GLIBC", version)
    if version != expected:
        raise SystemExit(f"this is glibc {version}, not {expected}")
