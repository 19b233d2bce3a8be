"""Cut each hint down to the width of its value.

Invariant: no hint has a bound that its value's narrowest form cannot hold. IREE moves a hint from a widened
value to the narrow one and then truncates the bounds, so a true `umax = 2^32` becomes a false `umax = 0`.
"""

from collections.abc import Iterator

from iree.compiler import ir

from hintfarm_pipelines.ranges.analysis import Analysis
from hintfarm_pipelines.ranges.assumptions import ASSUME, operands, restate, stated
from hintfarm_pipelines.ranges.interval import Interval
from hintfarm_pipelines.ranges.syntax import Index, is_integer


def fit_hints(operations: Index, analysis: Analysis) -> None:
    for assume, index, values in list(_too_wide(operations, analysis)):
        restate(assume, index, values)


def _too_wide(operations: Index, analysis: Analysis) -> Iterator[tuple[ir.Operation, int, Interval | None]]:
    for assume, index in operands(operations[ASSUME]):
        hint = stated(assume, index)
        if hint is None or not is_integer(assume.operands[index]):
            continue
        known = analysis.term(assume.operands[index]).range
        width = Interval.unsigned(known.max.bit_length())
        if known.within(Interval.unsigned(32)) and hint.bounded and not hint.values.within(width):
            yield assume, index, hint.values & width
