"""Tells code that cannot be run here from code that ran and failed."""

import signal

from hintfarm_core.errors import Error

# IREE's runtime raises whichever of these is nearest to its status code.
RUNTIME_ERRORS = (RuntimeError, ValueError, IndexError, TypeError, NotImplementedError, MemoryError)


class NotRunError(Error):
    """A module cannot be run here, through no fault of its code."""


class CallError(Error, RuntimeError):
    """A loaded model's module or device failed during a call."""


class CrashError(Error):
    """The process that ran a module did not survive it."""


def describe_error(error: Exception) -> str:
    return " ".join(str(error).split())[:600]


def describe_exit(code: int) -> str:
    """Say how a process ended, given its status or the negative number of its signal."""
    return f"died of {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
