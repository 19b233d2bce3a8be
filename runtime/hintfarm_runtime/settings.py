"""Describes what to measure, without loading IREE or NumPy."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hintfarm_core.hints import Hint

# With fewer, not even the smallest and largest ratio hold the median with 95% confidence.
FEWEST_ROUNDS = 6


class RunSettings(NamedTuple):
    rounds: int = 20
    # Hints that choose the sizes to run at, and are not compiled in.
    at: Sequence[Hint] = ()
    # Each file with its scope. An empty scope stands for every scope.
    parameters: Sequence[tuple[str, Path]] = ()
    # Part of the name of the device to use.
    device: str = ""
    tolerance: float | None = None


class Module(NamedTuple):
    # Empty for a dispatch, and after a failure.
    data: bytes
    # A serialised Report.
    report: bytes
