"""Builds the Failure for a compiler process that died or exceeded a limit."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from hintfarm_core.v1 import compile_pb2, report_pb2
from hintfarm_core.v1.compile_pb2 import Failure, FailureKind
from hintfarm_core.v1.step_pb2 import Outcome
from hintfarm_pipelines.errors import first_error
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_pipelines.workspace import FLAGS_STAGE, Workspace, parse_checkpoint
from hintfarm_workers.child.disk import FULL
from hintfarm_workers.child.files import STDERR, read_file
from hintfarm_workers.child.limits import ChildLimits

_OUT_OF_MEMORY = re.compile(r"out of memory|bad_alloc|llocation failed|^MemoryError", re.MULTILINE)
_READ_BYTES = 2**19
_QUOTED_CHARACTERS = 2000


def stopped(folder: Path, kind: FailureKind.ValueType, what: str) -> Failure:
    """Build a failure that says what happened to the compiler, in which stage, and what it said before."""
    failure = _checkpoint(folder)
    stage = f" in stage '{failure.message}'" if failure.message else ""
    failure.kind, failure.message = kind, f"IREE {COMPILER.version} {what}{stage}"
    stderr = _stderr(folder)[:_QUOTED_CHARACTERS]
    if error := first_error(failure.diagnostics):
        failure.message += f", after this error: {error}"
    elif stderr:
        failure.message += ": " + stderr.splitlines()[0]
    if stderr:
        failure.diagnostics.add(severity=report_pb2.SEVERITY_NOTE, message=stderr)
    return failure


def past_output_limit(folder: Path, limits: ChildLimits) -> Failure:
    what = f"was stopped at the output limit of {limits.output_bytes // 2**20} MiB"
    return stopped(folder, compile_pb2.FAILURE_KIND_OUTPUT_LIMIT, what)


def past_memory_limit(folder: Path, limits: ChildLimits) -> Failure:
    what = f"was stopped at the memory limit of {limits.memory_bytes // 2**20} MiB"
    return stopped(folder, compile_pb2.FAILURE_KIND_MEMORY, what)


def ran_out_of_memory(failure: Failure) -> bool:
    """Recognise a failed allocation in IREE's constant evaluator, which reports it as an ordinary error."""
    return (
        failure.kind == compile_pb2.FAILURE_KIND_COMPILE and "allocator failed the request" in failure.message
    )


def met_full_disk(folder: Path, outcome: Outcome) -> bool:
    """Recognise a write that failed, where the compiler has since removed the file that filled the disk."""
    failure = outcome.result.failure
    said = [failure.message, *(each.message for each in failure.diagnostics), _stderr(folder)]
    return bool(failure.kind) and any(os.strerror(code) in text for code in FULL for text in said)


def died(folder: Path, code: int, peak_bytes: int, limits: ChildLimits) -> Failure:
    """Build the failure for an exit code, which is negative for a signal."""
    if code == -signal.SIGXFSZ:
        return past_output_limit(folder, limits)
    # An unchecked allocation that fails shows only as a crash near the limit.
    if _OUT_OF_MEMORY.search(_stderr(folder)) or peak_bytes > 0.9 * limits.memory_bytes:
        return past_memory_limit(folder, limits)
    if code < 0:
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        return stopped(folder, compile_pb2.FAILURE_KIND_CRASH, f"crashed with {name}")
    # The compiler exits like this when it rejects a flag or its value.
    failure = stopped(folder, compile_pb2.FAILURE_KIND_COMPILE, f"ended with status {code}")
    failure.bad_flag = _checkpoint(folder).message == FLAGS_STAGE
    return failure


def _checkpoint(folder: Path) -> Failure:
    with suppress(OSError):
        return parse_checkpoint(read_file(Workspace(folder).checkpoint, _READ_BYTES))
    return Failure()


def _stderr(folder: Path) -> str:
    with suppress(OSError):
        return read_file(folder / STDERR, _READ_BYTES).decode(errors="replace").strip()
    return ""
