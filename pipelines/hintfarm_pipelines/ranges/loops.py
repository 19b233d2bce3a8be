"""Replace loops whose trip count is known well enough.

Invariant: every thread runs the same bodies, with the same values, in the same order. So barriers and
subgroup operations meet the same threads as before.
"""

from collections.abc import Sequence
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import arith, scf

from hintfarm.v1 import kernel_report_pb2
from hintfarm.v1.kernel_report_pb2 import LoopAction, LoopReport
from hintfarm_pipelines.ranges.analysis import ID_OPERATIONS, Analysis, id_name
from hintfarm_pipelines.ranges.syntax import Index, producer, terminator
from hintfarm_pipelines.ranges.trips import Trips, count_trips


class Loop(NamedTuple):
    operation: ir.Operation
    trips: Trips
    starts_at: str

    @property
    def action(self) -> LoopAction.ValueType:
        """What `rewrite_loops` does to it."""
        if self.trips.max == 0:
            return kernel_report_pb2.LOOP_ACTION_REMOVED
        if self.trips.max == 1:
            return (
                kernel_report_pb2.LOOP_ACTION_INLINED
                if self.trips.min
                else kernel_report_pb2.LOOP_ACTION_CONDITIONAL
            )
        return kernel_report_pb2.LOOP_ACTION_KEPT

    def report(self, rewritten: bool) -> LoopReport:
        fewest, most = self.trips
        # More than this comes from the width of an integer, not from anything known of the loop.
        bounded = most is not None and most <= 2**32
        report = LoopReport(starts_at=self.starts_at, min_trips=fewest, max_trips=most if bounded else None)
        report.action = self.action if rewritten else kernel_report_pb2.LOOP_ACTION_KEPT
        if report.action != self.action:
            report.reason = "only the `ranges` pipeline rewrites loops"
        elif self.action == kernel_report_pb2.LOOP_ACTION_KEPT and self.starts_at.startswith("workgroup_id"):
            report.reason = "nothing proves that a workgroup is launched for every tile"
        return report


def find_loops(operations: Index, analysis: Analysis) -> list[Loop]:
    """Inner loops come before the loops around them."""
    return [
        *(
            Loop(loop, count_trips(*analysis.loop_bounds(loop)), _first_id(loop.operands[0]))
            for loop in operations["scf.for"]
        ),
        *(Loop(loop, Trips(0, None), "") for loop in operations["scf.while"]),
    ]


def rewrite_loops(loops: Sequence[Loop]) -> None:
    for loop in loops:
        if loop.action == kernel_report_pb2.LOOP_ACTION_KEPT:
            continue
        operation = loop.operation
        start, _, _, *carried = operation.operands
        with ir.InsertionPoint(operation), operation.location:
            if loop.action == kernel_report_pb2.LOOP_ACTION_INLINED:
                carried = _move_body(operation, start, carried, before=operation)
            elif loop.action == kernel_report_pb2.LOOP_ACTION_CONDITIONAL:
                carried = _guarded_trip(operation, start, carried)
        for result, value in zip(operation.results, carried, strict=True):
            result.replace_all_uses_with(value)
        operation.erase()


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
    """The id that a loop's start is computed from."""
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
