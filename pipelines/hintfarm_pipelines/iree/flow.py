"""Reads and builds the operations of a program at the end of IREE's flow phase, where tensors are values."""

from collections.abc import Iterator
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.iree.operations import children, descendants, emit, groups, producer, symbol

DISPATCH, UPDATE, SLICE, EMPTY = (
    "flow.dispatch",
    "flow.tensor.update",
    "flow.tensor.slice",
    "flow.tensor.empty",
)
IMPORT, ALIAS, BARRIER = "hal.tensor.import", "hal.tensor.alias", "util.optimization_barrier"
_STORE, _RESHAPE = "flow.tensor.store", "flow.tensor.reshape"
# Their result is their first operand under another type or name.
VIEWS = {
    f"flow.tensor.{name}" for name in ("reshape", "bitcast", "clone", "tie_shape", "barrier", "transfer")
}
# For each operation with a tensor operand that may be copied, the group of operands that holds its sizes.
_SIZES_GROUP = {UPDATE: 1, _STORE: 2, _RESHAPE: 1, "flow.tensor.bitcast": 1}


class Use(NamedTuple):
    """One operand of one operation."""

    user: ir.Operation
    place: int

    @property
    def value(self) -> ir.Value:
        return self.user.operands[self.place]


def uses(value: ir.Value) -> list[Use]:
    return [Use(use.owner.operation, use.operand_number) for use in value.uses]


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def host_operations(module: ir.Operation) -> Iterator[ir.Operation]:
    """Yield the operations of the functions and initializers, and none of the kernels'."""
    for function in children(module, "util.func", "util.initializer"):
        yield from descendants(function)


def written(operation: ir.Operation) -> dict[int, Use]:
    """Return, by the number of each result that is computed in place, the operand that it overwrites."""
    if operation.name in (UPDATE, _STORE):
        return {0: Use(operation, int(operation.name == _STORE))}
    if "tied_operands" not in operation.attributes or not operation.name.startswith(("flow.", "util.call")):
        return {}
    first = len(groups(operation)[0]) if operation.name == DISPATCH else 0
    ties = enumerate(each.value for each in operation.attributes["tied_operands"])
    return {result: Use(operation, first + tie) for result, tie in ties if tie >= 0}


def sole_dispatch(value: ir.Value) -> ir.Operation | None:
    """Return the dispatch that IREE may tell to write a value straight to where its one user puts it."""
    while len(uses(value)) == 1 and (source := producer(value)):
        if source.name not in VIEWS:
            return source if source.name == DISPATCH and not written(source) else None
        value = source.operands[0]
    return None


def kernel_of(dispatch: ir.Operation, symbols: ir.SymbolTable) -> ir.Operation | None:
    """Find the function that a dispatch runs, unless its executable was written for one target."""
    name, *_, entry = dispatch.attributes["entry_points"][0].value
    executable = symbols[name].operation
    if executable.name != "flow.executable":
        return None
    export = next(each for each in children(executable, "flow.executable.export") if symbol(each) == entry)
    wanted = export.attributes["function_ref"].value
    return next((each for each in descendants(executable, {"func.func"}) if symbol(each) == wanted), None)


def has_known_sizes(use: Use) -> bool:
    """Say whether `sizes` can tell the dynamic sizes of an operand."""
    source = producer(use.value)
    return _stated_sizes(use) is not None or bool(source and source.name.startswith(("flow.", IMPORT)))


def sizes(use: Use) -> list[ir.Value]:
    """Return an operand's dynamic sizes. This may add operations at the current insertion point."""
    if (stated := _stated_sizes(use)) is not None:
        return stated
    axes = (axis for axis, size in enumerate(use.value.type.shape) if size < 0)
    return [emit("tensor.dim", ir.IndexType.get(), [use.value, _index(axis)]) for axis in axes]


def _stated_sizes(use: Use) -> list[ir.Value] | None:
    user, count = use.user, _dynamic_rank(use.value)
    if not count:
        return []
    if user.name in (DISPATCH, "flow.call"):
        *before, arguments, every_size, _ = groups(user)
        start = sum(map(_dynamic_rank, arguments[: use.place - sum(map(len, before))]))
        return every_size[start : start + count]
    if user.name in _SIZES_GROUP and use.place == int(user.name == _STORE):
        return groups(user)[_SIZES_GROUP[user.name]]
    if user.name in (UPDATE, ALIAS):
        return groups(user)[4 if user.name == UPDATE else 1]
    return None


def _dynamic_rank(value: ir.Value) -> int:
    return sum(size < 0 for size in value.type.shape) if is_tensor(value) else 0


def copy(tensor: ir.Value, dynamic_sizes: list[ir.Value]) -> ir.Value:
    """Add a copy of a tensor, at the current insertion point, that IREE cannot optimise away.

    IREE drops clones by the analysis that is at fault, and drops a slice that it knows to be the whole. So
    this adds a first dimension whose size, 1, is hidden from it, and slices that. It runs as one buffer copy.
    """
    type_ = ir.RankedTensorType(tensor.type)
    vague, whole = (
        ir.RankedTensorType.get([first, *type_.shape], type_.element_type, type_.encoding)
        for first in (ir.ShapedType.get_dynamic_size(), 1)
    )
    given = iter(dynamic_sizes)
    lengths = [next(given) if size < 0 else _index(size) for size in whole.shape]
    hidden = [arith.addi(lengths[0], _hidden_zero()), *dynamic_sizes]
    source = _grouped(_RESHAPE, vague, [tensor], dynamic_sizes, hidden)
    result = _grouped(SLICE, whole, [source], hidden, [_index(0)] * whole.rank, lengths, dynamic_sizes)
    return _grouped(_RESHAPE, type_, [result], dynamic_sizes, dynamic_sizes)


def barrier(value: ir.Value) -> ir.Value:
    """Add a point at which the host waits for a value, and past which IREE moves no work."""
    return emit(BARRIER, value.type, [value])


def zeros_like(empty: ir.Operation) -> ir.Value:
    """Add a tensor of zeros with the shape of a `flow.tensor.empty`."""
    element = empty.result.type.element_type
    zero = arith.constant(element, 0.0 if isinstance(element, ir.FloatType) else 0)
    return emit("flow.tensor.splat", empty.result.type, [zero, *empty.operands])


def pass_again(old: ir.Operation, argument: int) -> ir.Operation:
    """Replace a dispatch by one that also has one of its arguments as its last."""
    with ir.InsertionPoint(old), old.location:
        workload, arguments, argument_sizes, result_sizes = groups(old)
        use = Use(old, len(workload) + argument)
        parts = [workload, [*arguments, use.value], [*argument_sizes, *sizes(use)], result_sizes]
        attributes = {name: old.attributes[name] for name in old.attributes} | _segments(*parts)
        operands = [each for part in parts for each in part]
        new = ir.Operation.create(DISPATCH, [each.type for each in old.results], operands, attributes)
    for before, after in zip(old.results, new.results, strict=True):
        before.replace_all_uses_with(after)
    old.erase()
    return new.operation


def read_only(binding: ir.Type) -> ir.Type:
    """Return the type of a kernel's argument that may be read and written, for one that is only read."""
    return ir.Type.parse(str(binding).replace("<readwrite:", "<readonly:", 1))


def _hidden_zero() -> ir.Value:
    """Add the barrier at the start of the function, where it does not split a command buffer in two."""
    function = ir.InsertionPoint.current.block.owner.operation
    while function.name not in ("util.func", "util.initializer"):
        function = function.parent
    with ir.InsertionPoint.at_block_begin(function.regions[0].blocks[0]):
        return barrier(_index(0))


def _index(number: int) -> ir.Value:
    return arith.constant(ir.IndexType.get(), number)


def _grouped(name: str, type_: ir.Type, *parts: list[ir.Value]) -> ir.Value:
    return emit(name, type_, [each for part in parts for each in part], **_segments(*parts))


def _segments(*parts: list[ir.Value]) -> dict[str, ir.Attribute]:
    return {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([len(part) for part in parts])}
