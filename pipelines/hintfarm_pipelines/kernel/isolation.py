"""Runs a part of a step in a forked process, so that a crash of the compiler loses only that part."""

import os
import signal
from collections.abc import Callable

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_CRASH, Failure, TargetResult
from hintfarm_pipelines.errors import StepError, internal_failure


def run_isolated(work: Callable[[], TargetResult]) -> TargetResult:
    """Return the work's result or failure. Of its other effects only the workspace's files remain."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            # What the compiler prints here must not pass for the cause of a later failure of the step.
            os.dup2(os.memfd_create("stderr"), 2)
            with os.fdopen(writer, "wb") as pipe:
                pipe.write(_guarded(work).SerializeToString())
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        answer = pipe.read()
    if (code := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) == 0:
        return TargetResult.FromString(answer)
    how = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
    return TargetResult(failure=Failure(kind=FAILURE_KIND_CRASH, message=f"the compiler {how}"))


def _guarded(work: Callable[[], TargetResult]) -> TargetResult:
    try:
        return work()
    except StepError as error:
        return TargetResult(failure=error.failure)
    except Exception as error:
        return TargetResult(failure=internal_failure(error))
