"""Keeps an argument's old value readable when the source asks for a result in that argument's storage.

IREE does not see that the two are one buffer. It may write the result while the argument is still being
read, and it returns the new contents where the old ones were asked for.

Invariant: a result goes into an argument's storage only after every read of the argument.
"""

from iree.compiler import ir

from hintfarm_pipelines.analysis.in_place import racing_reads
from hintfarm_pipelines.analysis.ownership import sharing_uses, storage_roots
from hintfarm_pipelines.iree import flow
from hintfarm_pipelines.iree.flow import Use
from hintfarm_pipelines.iree.operations import descendants, groups, producer, users


def order_output_writes(module: ir.Operation) -> None:
    """Run after `protect_live_values`, whose copies decide which values lie in an argument's storage."""
    for alias in [each for each in flow.host_operations(module) if each.name == flow.ALIAS]:
        (result,), _, (storage,), *_ = groups(alias)
        for argument in (each for each in users(storage) if each.name == flow.IMPORT):
            # A result that was computed in that storage is ordered by IREE, as any update in place is.
            if storage_roots(result) != {argument.result} and not _is_read_first(
                argument.result, result, module
            ):
                _read_from_copy(argument, alias)


def _is_read_first(argument: ir.Value, result: ir.Value, module: ir.Operation) -> bool:
    reads = list(sharing_uses(argument))
    if not {use.user for use in reads} <= _needed_for(result):
        return False
    dispatch = flow.sole_dispatch(result)
    return all(_is_in_step(use, module) for use in reads if use.user == dispatch)


def _needed_for(value: ir.Value) -> set[ir.Operation]:
    """Collect the operations that must have run before a value exists."""
    needed: set[ir.Operation] = set()
    queue = [value]
    for each in queue:
        if (source := producer(each)) and source not in needed:
            needed.update(inside := descendants(source))
            queue += [operand for operation in inside for operand in operation.operands]
    return needed


def _is_in_step(read: Use, module: ir.Operation) -> bool:
    """Say whether a dispatch with one result may write it over one of its operands, as `x += 1` may."""
    kernel = flow.kernel_of(read.user, ir.SymbolTable(module))
    if kernel is None or len(read.user.results) != 1:
        return False
    bindings = list(kernel.regions[0].blocks[0].arguments)
    return not racing_reads(bindings[read.place - len(groups(read.user)[0])], bindings[-1])


def _read_from_copy(argument: ir.Operation, alias: ir.Operation) -> None:
    reads = flow.uses(argument.result)
    is_needed = argument in _needed_for(alias.operands[0])
    with ir.InsertionPoint.after(argument), argument.location:
        copy = flow.copy(argument.result, groups(argument)[1])
        if not is_needed:
            # Nothing else would make the write wait for the copy.
            copy = flow.barrier(copy)
            with ir.InsertionPoint(alias):
                alias.operands[0] = flow.barrier(alias.operands[0])
    for use in reads:
        use.user.operands[use.place] = copy
