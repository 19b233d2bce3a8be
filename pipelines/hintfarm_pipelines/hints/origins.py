"""Finds who stated each of a kernel's hints. The kernel step cannot, as it is given no locations."""

from collections.abc import Container

from iree.compiler import ir

from hintfarm_core.ranges import union
from hintfarm_core.v1 import kernel_report_pb2
from hintfarm_core.v1.kernel_report_pb2 import HintReport
from hintfarm_pipelines.hints.arguments import Constants, argument_of
from hintfarm_pipelines.hints.assumptions import Assumption, assumption_of, is_callers
from hintfarm_pipelines.iree.locations import position
from hintfarm_pipelines.iree.operations import producer

_NARROWING = ("arith.index_castui", "arith.index_cast", "arith.trunci", "arith.extui")


def trace(
    assumption: Assumption,
    hint_places: Container[tuple[int, int]],
    calls: list[ir.Operation],
    narrowed: Container[Constants],
) -> HintReport:
    """Describe a hint in a kernel.

    `hint_places` is where the source's hints stand, `calls` are the host's calls of the kernel, and
    `narrowed` has the arguments whose hints in the kernel a caller's hint has narrowed.
    """
    argument = argument_of(assumption.operand)
    constants = () if argument is None else argument.constants
    hint = HintReport(constants=constants, range=union(assumption.rows).to_proto())
    hint.origin = kernel_report_pb2.HINT_ORIGIN_INFERRED
    # A value that the host passes on unchanged brings its hint along.
    passed = [
        _stated_by(_constants(call)[constants[0]])
        for call in calls
        if constants and constants[0] < len(_constants(call))
    ]
    for operation in (assumption.operation, *filter(None, passed)):
        place = position(operation.location)
        if place and (place.line, place.column) in hint_places and not hint.HasField("position"):
            hint.position.CopyFrom(place)
            if hint.origin == kernel_report_pb2.HINT_ORIGIN_INFERRED:
                hint.origin = kernel_report_pb2.HINT_ORIGIN_SOURCE
        if is_callers(operation) or constants in narrowed:
            hint.origin = kernel_report_pb2.HINT_ORIGIN_CALLER
    return hint


def _constants(call: ir.Operation) -> ir.OpOperandList:
    """Return the push constants of a `stream.cmd.dispatch`, which follow its workload."""
    workload, constants, *_ = call.attributes["operandSegmentSizes"]
    return call.operands[workload : workload + constants]


def _stated_by(value: ir.Value) -> ir.Operation | None:
    while cast := producer(value, *_NARROWING):
        value = cast.operands[0]
    assumption = assumption_of(value)
    return None if assumption is None else assumption.operation
