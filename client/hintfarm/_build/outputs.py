"""Describes the outcome of one output of a build."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from hintfarm._build.lock import Record
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.report_pb2 import Report


class Status(StrEnum):
    COMPILED = "compiled"
    # It came from the farm's cache.
    CACHED = "cached"
    # Its files are what a rebuild would give.
    UP_TO_DATE = "up_to_date"
    FAILED = "failed"
    # The manifest no longer has it. A build removes it, and to a check it is a difference.
    REMOVED = "removed"
    DIFFERS = "differs"


class Output(NamedTuple):
    status: Status
    record: Record
    # These two are set only if the farm was called for this output.
    source: Path | None = None
    result: TargetResult | None = None
    differences: Sequence[str] = ()
    # Set for an output that has compiled, now or earlier.
    report: Report | None = None
