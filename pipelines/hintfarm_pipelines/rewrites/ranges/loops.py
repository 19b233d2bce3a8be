"""Replace loops whose trip count is known well enough.

Invariant: every thread runs the same bodies, with the same values, in the same order. So barriers and
subgroup operations meet the same threads as before.
"""

from collections.abc import Sequence
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import arith, scf

from hintfarm_core.v1.kernel_report_pb2 import (
    LOOP_ACTION_CONDITIONAL,
    LOOP_ACTION_INLINED,
    LOOP_ACTION_KEPT,
    LOOP_ACTION_REMOVED,
    LOOP_ACTION_UNROLLED,
    LoopAction,
    LoopReport,
)
from hintfarm_pipelines.analysis.integers import ID_OPERATIONS, Analysis, id_name
from hintfarm_pipelines.analysis.trips import Trips, count_trips
from hintfarm_pipelines.iree.operations import Index, index_by_name, literal, producer, terminator

# Limits on what is unrolled. docs/pipelines.md has the measurement.
_MOST_TRIPS = 4
_MOST_OPERATIONS = 16


class Loop(NamedTuple):
    operation: ir.Operation
    trips: Trips
    starts_at: str
    # What `rewrite_loops` does to it.
    action: LoopAction.ValueType

    def report(self, rewritten: bool) -> LoopReport:
        fewest, most = self.trips
        # More than this comes from the width of an integer, not from anything known of the loop.
        bounded = most is not None and most <= 2**32
        report = LoopReport(starts_at=self.starts_at, min_trips=fewest, max_trips=most if bounded else None)
        report.action = self.action if rewritten else LOOP_ACTION_KEPT
        if report.action != self.action:
            report.reason = "only the `ranges` pipeline rewrites loops"
        elif self.action == LOOP_ACTION_KEPT and self.starts_at.startswith("workgroup_id"):
            report.reason = "nothing proves that a workgroup is launched for every tile"
        return report


def find_loops(operations: Index, analysis: Analysis) -> list[Loop]:
    """List the loops with their trip counts. Inner loops come before the loops around them."""
    counted = {loop: count_trips(*analysis.loop_bounds(loop)) for loop in operations["scf.for"]}
    never = {
        inner for loop, trips in counted.items() if trips.max == 0 for inner in index_by_name(loop)["scf.for"]
    }
    loops = []
    for loop, trips in (counted | dict.fromkeys(never, Trips(0, 0))).items():
        loops.append(Loop(loop, trips, _first_id(loop.operands[0]), _action(loop, trips)))
    return loops + [Loop(loop, Trips(0, None), "", LOOP_ACTION_KEPT) for loop in operations["scf.while"]]


def _action(loop: ir.Operation, trips: Trips) -> LoopAction.ValueType:
    if trips.max == 0:
        return LOOP_ACTION_REMOVED
    if trips.max == 1:
        return LOOP_ACTION_INLINED if trips.min else LOOP_ACTION_CONDITIONAL
    if trips.max is None or trips.max > min(trips.min + 1, _MOST_TRIPS):
        return LOOP_ACTION_KEPT
    body = loop.regions[0].blocks[0].operations
    small = len(body) <= _MOST_OPERATIONS and not any(len(each.regions) for each in body)
    # With constant bounds, the backend has all it needs to decide for itself.
    constant = all(literal(bound) is not None for bound in list(loop.operands)[:3])
    return LOOP_ACTION_UNROLLED if small and not constant else LOOP_ACTION_KEPT


def rewrite_loops(loops: Sequence[Loop]) -> None:
    """Write out each certain trip, and put a last uncertain one under the loop's own condition."""
    for loop, (certain, most), _, action in loops:
        if action == LOOP_ACTION_KEPT:
            continue
        variable, _, step, *carried = loop.operands
        with ir.InsertionPoint(loop), loop.location:
            for trip in range(most or 0):
                if trip:
                    variable = arith.addi(variable, step)
                spent = loop if trip + 1 == most else loop.clone().operation
                if trip < certain:
                    carried = _move_body(spent, variable, carried, before=loop)
                else:
                    carried = _guarded_trip(spent, variable, carried)
                if spent is not loop:
                    spent.erase()
        for result, value in zip(loop.results, carried, strict=True):
            result.replace_all_uses_with(value)
        loop.erase()


def _move_body(
    loop: ir.Operation, variable: ir.Value, carried: list[ir.Value], before: ir.Operation
) -> list[ir.Value]:
    """Empty a loop into one trip, and give what that yields."""
    body = loop.regions[0].blocks[0]
    for argument, value in zip(body.arguments, (variable, *carried), strict=True):
        argument.replace_all_uses_with(value)
    *inner, end = body.operations
    for operation in inner:
        operation.move_before(before)
    return list(end.operands)


def _guarded_trip(loop: ir.Operation, variable: ir.Value, carried: list[ir.Value]) -> list[ir.Value]:
    below = arith.CmpIPredicate.ult if "unsignedCmp" in loop.attributes else arith.CmpIPredicate.slt
    runs = arith.cmpi(below, variable, loop.operands[1])
    condition = scf.IfOp(runs, [value.type for value in carried], has_else=True)
    for block in (condition.then_block, condition.else_block):
        with ir.InsertionPoint(block):
            scf.YieldOp(carried)
    end = terminator(condition.then_block)
    for index, value in enumerate(_move_body(loop, variable, carried, before=end)):
        end.operands[index] = value
    return list(condition.results)


def _first_id(start: ir.Value) -> str:
    """Name the id that a loop's start is computed from."""
    names, pending, seen = set(), [start], set()
    while pending:
        value = pending.pop()
        operation = producer(value)
        if operation is None or value in seen:
            continue
        seen.add(value)
        if operation.name in ID_OPERATIONS:
            names.add(id_name(operation))
        elif operation.name.startswith(("arith.", "affine.", "util.")):
            pending.extend(operation.operands)
    return min((name for name in names if "_id." in name), default="")
