"""Releases what IPython keeps for itself. Its own ways of doing so each miss a reference."""

import gc
import re
import sys
from typing import Any


def release_outputs(shell: Any) -> None:
    """`%reset -f out` leaves every result in the shell's table of hidden names."""
    hidden = shell.user_ns_hidden
    for name in [name for name in hidden if re.fullmatch(r"_{1,3}|_\d+", name)]:
        value = hidden.pop(name)
        if shell.user_ns.get(name) is value:  # Or else the user has taken the name.
            del shell.user_ns[name]
        del value
    shell.history_manager.output_hist.clear()
    shell.displayhook._ = shell.displayhook.__ = shell.displayhook.___ = ""
    if shell.last_execution_result is not None:
        shell.last_execution_result.result = None
    gc.collect()


def release_traceback(shell: Any) -> None:
    """Clearing the frames is not enough: printing them has copied their locals."""
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    shell.InteractiveTB.tb = None
    if shell.last_execution_result is not None:
        shell.last_execution_result.error_in_exec = None
    gc.collect()
