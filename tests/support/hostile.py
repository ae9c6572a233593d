"""A run on the stand-in driver whose every name tries to be more than text."""

from support.stand_in import on_stand_in
from support.tracking import Run

MARKUP = "</script><!--<img src=x onerror=alert(1)>"

# A title, a colour in its C1, 8-bit and overlong forms, a change of direction, and markup.
_NAME = b"\x1b]0;x\x07\xc2\x9b31m\x9b31m\xc0\x9b[31m\xe2\x80\xae\x7f\r" + MARKUP.encode()

_SOURCE = """
import os
NAME = {name!r}
TEXT = NAME.decode(errors="ignore")
tracker = ctypes.CDLL(None)
kept = {{}}

def leak(k):
    address = allocate(8)  # {comment}
    tracker.vramtrace_own(NAME, address)
    kept.setdefault(TEXT[:20], []).append(type(TEXT, (), {{"address": address}})())

def call(k):
    leak(k)

call.__code__ = call.__code__.replace(co_name=TEXT, co_filename="/" + TEXT.replace("/", ""))
use(0)
for k in range(3):
    fold = tracker.vramtrace_fold_begin(NAME)
    call(k)
    tracker.vramtrace_fold_end(fold)
tracker.vramtrace_fold_begin(NAME)
call(3)
os._exit(0)
"""


def hostile_run() -> Run:
    """Three folds leak 8 MiB each, and the process vanishes in the fourth."""
    return on_stand_in(_SOURCE.format(name=_NAME, comment="\x1b[2J\x9b2J" + MARKUP))
