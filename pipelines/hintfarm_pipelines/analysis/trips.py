"""Counts how often `for (i = start; i < stop; i += step)` runs."""

from typing import NamedTuple

from hintfarm_core.ranges import Interval, ceildiv
from hintfarm_pipelines.analysis.terms import Bound, Term, highest, lowest, unknown


class Trips(NamedTuple):
    min: int
    # None where no bound is known.
    max: int | None


def count_trips(start: Term, stop: Term, step: Term) -> Trips:
    if step.range.min < 1:
        return Trips(0, None)
    span = stop - start
    fewest = max(0, ceildiv(lowest(span), step.range.max))
    most = max(0, ceildiv(highest(span), step.range.min))
    # A step that varies with the span needs the two taken together.
    if most > 1 and step.value is None and lowest(step - span) >= 0:
        most = 1
    return Trips(min(fewest, most), most)


def induction_variable(start: Term, stop: Term, step: Term) -> Term | None:
    """Return the value of `i` in the loop's body, where anything is known of it."""
    most = count_trips(start, stop, step).max
    if most is None:
        return None
    values = (start.range | step.range).multiple if most > 1 else start.range.multiple
    hull = Interval.between(start.range.min, stop.range.max - 1, values)
    if hull is None:
        return None
    if most > 1:
        return unknown(hull, [Bound(start)], [Bound(stop - 1)])
    if lowest(stop - start) >= 1:
        return start
    return unknown(hull & start.range or hull, [Bound(start)], [Bound(start), Bound(stop - 1)])
