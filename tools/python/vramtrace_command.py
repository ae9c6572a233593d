"""The `vramtrace` command. It stands outside the package, whose import starts the tracking."""

import os
import signal
import sys


def prefix() -> str:
    """The folder that has bin/vramtrace and lib/libvramtrace.so."""
    here = os.path.dirname(os.path.abspath(__file__))
    package = os.path.join(here, "vramtrace")
    # A wheel has them in the package. CMake puts this file in PREFIX/lib/python.
    return package if os.path.isdir(f"{package}/lib") else os.path.dirname(os.path.dirname(here))


def _first_environment() -> dict[bytes, bytes]:
    """The environment as it was before Python's start-up, which may have set LC_CTYPE."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in entries if name and equals}


def main() -> None:
    """Becomes the real command, so that its signals and its exit status are its own."""
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = f"{prefix()}/bin/vramtrace"
    try:
        os.execve(command, [command, *sys.argv[1:]], _first_environment())
    except OSError as error:
        print(f"vramtrace: cannot run {command}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
