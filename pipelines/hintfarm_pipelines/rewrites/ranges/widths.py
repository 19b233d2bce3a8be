"""Cut each hint down to the width of its value.

Invariant: no hint has a bound that its value's narrowest form cannot hold. IREE moves a hint from a widened
value to the narrow one and then truncates the bounds, so a true `umax = 2^32` becomes a false `umax = 0`.
"""

from hintfarm_core.ranges import Interval
from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.hints.assumptions import integer_hints
from hintfarm_pipelines.iree.operations import Index


def fit_hints(operations: Index, analysis: Analysis) -> None:
    # The IR must not change while the analysis is asked.
    hints = [(each, values, analysis.term(each.operand).range) for each, values in integer_hints(operations)]
    for assumption, values, known in hints:
        width = Interval.unsigned(known.max.bit_length())
        if known.within(Interval.unsigned(32)) and values.bounded and not values.within(width):
            assumption.restate(values & width)
