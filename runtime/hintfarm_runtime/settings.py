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
    # The arms are revisions of a source, so their signatures and their results may differ.
    may_differ: bool = False
    # An arm whose hints rule out the sizes runs at the next larger ones that they allow.
    pads: bool = False
    # The one function to run. Empty for all.
    function: str = ""


class Module(NamedTuple):
    # Empty for a dispatch, and after a failure.
    data: bytes
    # A serialised Report.
    report: bytes


class Invocation(NamedTuple):
    """What `hintfarm run` is to call."""

    # Empty for the only function, or `main`.
    function: str
    # As `iree-run-module` spells them. With none, inputs are made up.
    inputs: Sequence[str]
    outputs: Sequence[Path]
    # To check against, the source and the flags that it was compiled with.
    reference: tuple[bytes, Sequence[str]] | None


class CallOutcome(NamedTuple):
    inputs: list[str]
    results: list[str]
    seconds: float
    # On the emulator, for each kernel, the fields of a KernelRun.
    kernels: list[dict[str, int | str]]
    # Why the call failed, or how it differs from the reference.
    fault: str = ""
    # From the reference, if the results were checked.
    max_difference: float | None = None
    # The result, position, value and reference's value of the element that is furthest out.
    worst: dict[str, object] | None = None


class Execution(NamedTuple):
    function: str
    device: str
    is_emulated: bool
    notes: list[str]
    calls: list[CallOutcome]
