"""Runs a part of a step in a forked process, so that a crash of the compiler loses only that part."""

import ctypes
import os
import signal
from collections.abc import Callable

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_CRASH, Failure, TargetResult
from hintfarm_pipelines.errors import StepError, first_error, internal_failure
from hintfarm_pipelines.workspace import Workspace

_QUOTED_BYTES = 500
_PR_SET_PDEATHSIG = 1


def run_unprotected(work: Callable[[], TargetResult], workspace: Workspace) -> TargetResult:
    """Do as `run_isolated` does, but in this process, which saves a fork and its page faults.

    After a crash the worker finds the workspace's marker and runs the step again, which then isolates.
    """
    if workspace.unprotected.exists():
        return run_isolated(work, workspace)
    workspace.unprotected.touch()
    kept, discarded = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(discarded, 2)
    result = _guarded(work)
    os.dup2(kept, 2)
    for descriptor in (kept, discarded):
        os.close(descriptor)
    workspace.unprotected.unlink()
    return result


def run_isolated(work: Callable[[], TargetResult], workspace: Workspace) -> TargetResult:
    """Return the work's result or failure. Of its other effects only the workspace's files remain."""
    reader, writer = os.pipe()
    # What the compiler prints there must not pass for the cause of a later failure of the step.
    stderr = os.memfd_create("stderr")
    if (pid := os.fork()) == 0:
        try:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            os.dup2(stderr, 2)
            with os.fdopen(writer, "wb") as pipe:
                pipe.write(_guarded(work).SerializeToString())
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        answer = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if -code in (signal.SIGKILL, signal.SIGTERM):
        # It was killed from outside. The worker retries such a step, where a fallback would be cached.
        signal.raise_signal(-code)
    printed = os.pread(stderr, _QUOTED_BYTES, 0).decode(errors="replace").strip()
    os.close(stderr)
    return TargetResult(failure=_crash(code, printed, workspace)) if code else TargetResult.FromString(answer)


def _guarded(work: Callable[[], TargetResult]) -> TargetResult:
    try:
        return work()
    except StepError as error:
        return TargetResult(failure=error.failure)
    except MemoryError:
        raise
    except Exception as error:
        return TargetResult(failure=internal_failure(error))


def _crash(code: int, printed: str, workspace: Workspace) -> Failure:
    how = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
    failure = Failure(
        kind=FAILURE_KIND_CRASH, message=f"the compiler {how}", diagnostics=workspace.last_diagnostics()
    )
    if error := first_error(failure.diagnostics):
        failure.message += f", after this error: {error}"
    elif printed:
        failure.message += f": {printed.splitlines()[0]}"
    return failure
