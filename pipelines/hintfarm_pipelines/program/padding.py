"""Makes a program bind its buffers with the padding that its kernels' launch contracts ask for.

Invariant: no dispatch sees other bytes, and no buffer of the caller's needs to be longer than its tensor.
A buffer that the program allocates is allocated longer. Any other is copied, unless its length is known to
fit.
"""

from collections.abc import Mapping, Sequence

from iree.compiler import ir
from iree.compiler.dialects import arith, stream

from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.step_pb2 import Plan
from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.hints.arguments import Arguments
from hintfarm_pipelines.iree.operations import descendants, literal, producer, terminator

# By executable and binding: what the length in bytes must be a multiple of.
Contracts = Mapping[tuple[str, int], int]

_ALLOCATIONS = ("stream.resource.alloca", "stream.resource.alloc")


def pad_bindings(host: ir.Operation, plan: Plan, results: Sequence[TargetResult]) -> None:
    """`results` are in the plan's order."""
    contracts = {
        (planned.executable, binding.ordinal): binding.length_multiple
        for planned, result in zip(plan.kernels, results, strict=True)
        for kernel in result.report.kernels
        for binding in kernel.bindings
        if binding.length_multiple
    }
    for execute in descendants(host, {"stream.cmd.execute"}) if contracts else ():
        analysis = Analysis(Arguments(), (1, 1, 1), None, 64)
        multiples: dict[int, int] = {}
        with execute.context, execute.location:
            for dispatch in descendants(execute, {"stream.cmd.dispatch"}):
                multiples |= _pad_ranges(dispatch, execute, contracts, analysis)
            sizes = execute.opview.resource_operand_sizes
            short = [
                place
                for place, each in multiples.items()
                if analysis.term(sizes[place]).range.multiple % each
            ]
            current = execute
            for place in short:
                current = _pad_resource(current, place, multiples[place])


def _pad_ranges(
    dispatch: ir.Operation, execute: ir.Operation, contracts: Contracts, analysis: Analysis
) -> dict[int, int]:
    """Lengthen a dispatch's ranges. Give the places of their resources among the execution's operands."""
    executable = dispatch.attributes["entry_points"][0].value[0]
    view, multiples = dispatch.opview, {}
    # Its operands end with the resources' sizes, offsets and lengths.
    first_length = len(dispatch.operands) - len(view.resources)
    for binding, length in enumerate(view.resource_lengths):
        multiple = contracts.get((executable, binding))
        if multiple and analysis.term(length).range.multiple % multiple:
            with ir.InsertionPoint(execute):
                dispatch.operands[first_length + binding] = _rounded_up(length, multiple)
            multiples[view.resources[binding].arg_number] = multiple
    return multiples


def _pad_resource(execute: ir.Operation, place: int, multiple: int) -> ir.Operation:
    """Give the execution, which may be a new one."""
    resource, size = execute.opview.resource_operands[place], execute.opview.resource_operand_sizes[place]
    if allocation := _allocation_of(resource):
        with ir.InsertionPoint(allocation):
            allocation.operands[0] = _rounded_up(allocation.operands[0], multiple)
    with ir.InsertionPoint(execute):
        padded = _rounded_up(size, multiple)
    if not allocation:
        return _use_copy(execute, place, padded)
    execute.operands[len(execute.opview.resource_operands) + place] = padded
    return execute


def _allocation_of(resource: ir.Value) -> ir.Operation | None:
    while wait := producer(resource, "stream.timepoint.await"):
        resource = wait.operands[resource.result_number]
    return producer(resource, *_ALLOCATIONS)


def _use_copy(execute: ir.Operation, place: int, padded: ir.Value) -> ir.Operation:
    """Replace an execution by one that works on a longer copy of a resource, and copies any change back."""
    old, body = execute.opview, execute.regions[0].blocks[0]
    resources, sizes = list(old.resource_operands), list(old.resource_operand_sizes)
    resource, size, timepoint = resources[place], sizes[place], old.result_timepoint
    with ir.InsertionPoint(execute):
        start = arith.constant(size.type, 0)
        resources[place], allocated = stream.resource_alloca(
            resource.type, timepoint.type, padded, await_timepoint=old.await_timepoint, affinity=old.affinity
        )
        sizes[place] = padded
        new = stream.CmdExecuteOp(
            timepoint.type,
            [*resources, resource],
            [*sizes, size],
            once=old.once,
            await_timepoint=allocated,
            affinity=old.affinity,
        )
        freed = stream.resource_dealloca(
            resources[place], padded, await_timepoint=new.result, affinity=old.affinity
        )
    body.append_to(new.regions[0])
    copy, original = body.arguments[place], body.add_argument(resource.type, execute.location)
    if _is_written(copy):
        stream.cmd_copy(
            copy, padded, start, original, size, start, size, ip=ir.InsertionPoint(terminator(body))
        )
    stream.cmd_copy(
        original, size, start, copy, padded, start, size, ip=ir.InsertionPoint.at_block_begin(body)
    )
    timepoint.replace_all_uses_with(freed)
    execute.erase()
    return new.operation


def _is_written(resource: ir.Value) -> bool:
    def only_reads(user: ir.OpView, operand: int) -> bool:
        if isinstance(user, stream.CmdDispatchOp):
            binding = operand - len(user.workload) - len(user.uniform_operands)
            return bool(user.resource_accesses[binding].value == stream.ResourceAccessBitfield.Read)
        return isinstance(user, stream.CmdCopyOp) and operand == 0

    return not all(only_reads(use.owner, use.operand_number) for use in resource.uses)


def _rounded_up(size: ir.Value, multiple: int) -> ir.Value:
    """Round to a power of two. A constant stays one, so that IREE still records the commands only once."""
    if (known := literal(size)) is not None:
        return arith.constant(size.type, known + -known % multiple)
    longer = arith.addi(size, arith.constant(size.type, multiple - 1))
    return arith.andi(longer, arith.constant(size.type, -multiple))
