"""Builds the Failure for a compiler process that died or exceeded a limit."""

import re
import signal
from contextlib import suppress
from pathlib import Path

from google.protobuf.message import DecodeError

from hintfarm_core.v1 import compile_pb2, report_pb2
from hintfarm_core.v1.compile_pb2 import Failure, FailureKind
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_pipelines.workspace import Workspace
from hintfarm_workers.child.files import STDERR, read_file
from hintfarm_workers.child.limits import ChildLimits

_OUT_OF_MEMORY = re.compile(r"out of memory|bad_alloc|llocation failed|^MemoryError", re.MULTILINE)
_READ_BYTES = 2**16
_QUOTED_CHARACTERS = 2000


def stopped(folder: Path, kind: FailureKind.ValueType, what: str) -> Failure:
    """Build a failure that says what happened to the compiler, in which stage, and how to reproduce it."""
    checkpoint = Failure()
    with suppress(OSError, DecodeError):
        checkpoint.ParseFromString(read_file(Workspace(folder).last_words, _READ_BYTES))
    stage = f" in stage '{checkpoint.message}'" if checkpoint.message else ""
    return Failure(
        kind=kind, message=f"IREE {COMPILER.version} {what}{stage}", reproduce=checkpoint.reproduce
    )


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


def died(folder: Path, code: int, peak_bytes: int, limits: ChildLimits) -> Failure:
    """Build the failure for an exit code, which is negative for a signal."""
    stderr = ""
    with suppress(OSError):
        stderr = read_file(folder / STDERR, _READ_BYTES).decode(errors="replace").strip()
    if code == -signal.SIGXFSZ:
        return past_output_limit(folder, limits)
    # An unchecked allocation that fails shows only as a crash near the limit.
    if _OUT_OF_MEMORY.search(stderr) or peak_bytes > 0.9 * limits.memory_bytes:
        return past_memory_limit(folder, limits)
    if code < 0:
        name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
        failure = stopped(folder, compile_pb2.FAILURE_KIND_CRASH, f"crashed with {name}")
    else:
        # The compiler exits like this when it rejects a flag or its value.
        failure = stopped(folder, compile_pb2.FAILURE_KIND_COMPILE, f"ended with status {code}")
    if stderr:
        failure.message += ": " + stderr.splitlines()[0][:_QUOTED_CHARACTERS]
        failure.diagnostics.add(severity=report_pb2.SEVERITY_NOTE, message=stderr[:_QUOTED_CHARACTERS])
    return failure
