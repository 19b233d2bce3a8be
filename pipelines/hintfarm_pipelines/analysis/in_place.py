"""Finds the reads of a kernel that would race with its writes, if both went to one buffer."""

from iree.compiler import ir

from hintfarm_pipelines.iree.flow import Use, uses
from hintfarm_pipelines.iree.operations import producer, users

LOAD, STORE = "iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store"
TIE_SHAPE = "flow.dispatch.tie_shape"
_RESHAPES = ("tensor.cast", "tensor.expand_shape", "tensor.collapse_shape")
_WINDOW = ("static_offsets", "static_sizes", "static_strides")


def accesses(binding: ir.Value, name: str) -> list[ir.Operation]:
    """List the loads or the stores of a kernel's argument."""
    shaped = [each.result for each in users(binding) if each.name == TIE_SHAPE]
    return [each for value in (binding, *shaped) for each in users(value) if each.name == name]


def racing_reads(read: ir.Value, written: ir.Value) -> list[Use]:
    """List the uses of one argument's contents that may need an element which another thread writes."""
    stores = accesses(written, STORE)
    racing = []
    for load in accesses(read, LOAD):
        is_aligned = len(stores) == 1 and _window(load, 1) == _window(stores[0], 2)
        safe = _in_step(stores[0].operands[0]) if is_aligned else set()
        racing += [
            use for use in uses(load.result) if use not in safe and use.user not in stores[:is_aligned]
        ]
    return racing if stores else []


def _window(access: ir.Operation, first_size: int) -> list[object]:
    return [*list(access.operands)[first_size:], *(access.attributes[name] for name in _WINDOW)]


def _in_step(value: ir.Value) -> set[Use]:
    """Collect the operands whose each element is read only by the thread that computes it in a value."""
    source = producer(value)
    if source is None:
        return set()
    places = _aligned_operands(source, ir.OpResult(value).result_number)
    # A value that has another user may be computed again, by other threads.
    inner = [source.operands[place] for place in places if set(users(source.operands[place])) == {source}]
    return {Use(source, place) for place in places}.union(*map(_in_step, inner))


def _aligned_operands(operation: ir.Operation, result: int) -> list[int]:
    name, count = operation.name, len(operation.operands)
    initial = count - len(operation.results) + result
    if name in _RESHAPES:
        return [0]
    if name == "tensor.insert_slice":
        return [1]
    if name == "iree_linalg_ext.sort":
        # It names what it sorts as an input too.
        return [result, initial]
    if name == "linalg.generic":
        maps = [each.value for each in operation.attributes["indexing_maps"]]
        inputs = range(count - len(operation.results)) if maps[initial].is_permutation else ()
        return [*(place for place in inputs if maps[place] == maps[initial]), initial]
    return [initial] if name.startswith(("linalg.", "iree_linalg_ext.", "scf.for")) else []
