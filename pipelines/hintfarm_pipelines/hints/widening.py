"""Makes a dispatch's hints independent of how often, and where in its buffers, a program calls it.

IREE lists the range of each buffer offset for each call site, so the same layer gives a different kernel in
a deeper model. Every range here contains the one that it replaces.
"""

import math

from hintfarm_core.ranges import UNBOUNDED, Interval, union
from hintfarm_pipelines.hints.assumptions import Assumption
from hintfarm_pipelines.iree.executable import SUBSPAN

# A class keeps what the backends make use of: that an offset fits a signed or an unsigned 32-bit number,
# and its alignment up to that of a binding.
_LIMITS = (2**31, 2**32, 2**53)
_ALIGNMENT = 64


def widen(assumption: Assumption) -> Interval | None:
    """Leave one range in an assumption. Where it is an offset that was widened, give its range before."""
    exact = union(assumption.rows)
    wide = offset_class(exact) if _is_offset(assumption) else exact
    assumption.restate(wide)
    return None if wide == exact else exact


def offset_class(exact: Interval) -> Interval:
    alignment = _ALIGNMENT if exact.max == 0 else math.gcd(exact.multiple, _ALIGNMENT)
    limit = next((each for each in _LIMITS if exact.max < each), None)
    return Interval(0, UNBOUNDED if limit is None else limit - alignment, alignment)


def _is_offset(assumption: Assumption) -> bool:
    uses = list(assumption.result.uses)
    return bool(uses) and all(
        use.owner.operation.name == SUBSPAN
        and use.operand_number < use.owner.attributes["operandSegmentSizes"][0]
        for use in uses
    )
