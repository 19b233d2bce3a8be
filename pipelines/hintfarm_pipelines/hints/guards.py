"""Adds the run-time checks that turn a broken promise into a failed call.

A guard is a `util.status.check_ok`, not a `cf.assert`: `--iree-opt-strip-assertions`, which every
optimisation level above O0 sets, removes assertions.
"""

from collections.abc import Sequence
from functools import reduce

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_core.ranges import Interval
from hintfarm_pipelines.iree.operations import unsigned_constant

# The runtime's status codes.
INVALID_ARGUMENT, INCOMPATIBLE = 3, 18
_HOST_CONTROL_FLOW = ("scf.if", "scf.for", "scf.while", "scf.index_switch")


def runs_on_host(operation: ir.Operation) -> bool:
    """Say whether a guard can stand beside an operation. Inside a kernel nothing can fail a call."""
    parent = operation.parent
    while parent.name in _HOST_CONTROL_FLOW:
        parent = parent.parent
    return parent.name in ("util.func", "util.initializer") and parent.parent.parent is None


def guard_range(value: ir.Value, rows: Sequence[Interval], message: str) -> None:
    """At the current insertion point, fail unless a value lies in one of some ranges."""
    require(reduce(arith.ori, (within(value, row) for row in dict.fromkeys(rows))), message)


def guard_equal(left: ir.Value, right: ir.Value, message: str) -> None:
    require(arith.cmpi(arith.CmpIPredicate.eq, left, right), message)


def within(value: ir.Value, bounds: Interval) -> ir.Value:
    """At the current insertion point, test whether a value lies in a range."""
    conditions = [arith.cmpi(arith.CmpIPredicate.uge, value, unsigned_constant(value, bounds.min))]
    if bounds.bounded:
        conditions.append(arith.cmpi(arith.CmpIPredicate.ule, value, unsigned_constant(value, bounds.max)))
    if bounds.multiple > 1:
        remainder = arith.remui(value, unsigned_constant(value, bounds.multiple))
        conditions.append(arith.cmpi(arith.CmpIPredicate.eq, remainder, unsigned_constant(value, 0)))
    return reduce(arith.andi, conditions)


def require(condition: ir.Value, message: str, code: int = INVALID_ARGUMENT) -> None:
    """At the current insertion point, fail with a status code unless a condition holds."""
    i32 = ir.IntegerType.get_signless(32)
    # IREE refuses a check whose status it has folded to OK. A branch round the check would avoid that too,
    # but IREE hands no range on to a kernel that is dispatched after a branch.
    condition = ir.Operation.create("util.optimization_barrier", [condition.type], [condition]).result
    status = arith.select(condition, arith.constant(i32, 0), arith.constant(i32, code))
    ir.Operation.create("util.status.check_ok", [], [status], {"message": ir.StringAttr.get(message)})
