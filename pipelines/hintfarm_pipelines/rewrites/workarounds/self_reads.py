"""Gives a kernel a second binding for what it reads from the tensor that it overwrites.

IREE passes a tensor once, however the kernel uses it. So `x += x @ x`, or a shift of a matrix's columns,
reads elements that other threads have already replaced.

Invariant: from a binding that it writes, a kernel reads only the elements that the same thread replaces.
The new binding is the same value, which `overwritten_values` then keeps apart by a copy.
"""

from collections import defaultdict

from iree.compiler import ir

from hintfarm_pipelines.analysis.in_place import LOAD, STORE, accesses, racing_reads
from hintfarm_pipelines.iree import flow
from hintfarm_pipelines.iree.operations import groups, producer


def separate_self_reads(module: ir.Operation) -> None:
    symbols = ir.SymbolTable(module)
    callers = defaultdict(list)
    for operation in flow.host_operations(module):
        if operation.name == flow.DISPATCH and flow.written(operation):
            callers[flow.kernel_of(operation, symbols)].append(operation)
    callers.pop(None, None)
    for kernel, dispatches in callers.items():
        workload, arguments, *_ = groups(dispatches[0])
        places = [use.place - len(workload) for use in flow.written(dispatches[0]).values()]
        count = len(arguments)
        for place in places:
            if _redirect_reads(kernel, place, count):
                dispatches[:] = [flow.pass_again(each, place) for each in dispatches]
                count += 1


def _redirect_reads(kernel: ir.Operation, place: int, new_place: int) -> bool:
    binding = kernel.regions[0].blocks[0].arguments[place]
    racing = racing_reads(binding, binding) if _loads_before_storing(binding) else []
    if not racing:
        return False
    second = _insert_argument(kernel, new_place, flow.read_only(binding.type))
    for use in racing:
        load = use.value.owner.operation
        with ir.InsertionPoint(load), load.location:
            source = second
            if tie := producer(load.operands[0]):
                source = ir.Operation.create(
                    tie.name, [second.type], [second, *list(tie.operands)[1:]]
                ).result
            copy = load.clone()
        copy.operands[0] = source
        use.user.operands[use.place] = copy.result
        if not list(load.result.uses):
            load.erase()
    return True


def _loads_before_storing(binding: ir.Value) -> bool:
    """Say whether a kernel has the form that IREE gives one. A hand-written one may read what it wrote."""
    loads, stores = accesses(binding, LOAD), accesses(binding, STORE)
    return all(each.block == binding.owner for each in loads + stores) and all(
        load.is_before_in_block(store) for load in loads for store in stores
    )


def _insert_argument(function: ir.Operation, place: int, type_: ir.Type) -> ir.Value:
    """The bindings can only append an argument, so those that are to follow it are made again."""
    block = function.regions[0].blocks[0]
    following = list(block.arguments)[place:]
    block.add_argument(type_, function.location)
    for old in following:
        old.replace_all_uses_with(block.add_argument(old.type, old.location))
    for _ in following:
        block.erase_argument(place)
    signature = ir.FunctionType.get([each.type for each in block.arguments], [])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
    return block.arguments[place]
