"""Make each access to a buffer of narrow elements one that IREE's emulation gets right.

It does get single integers right, which it stores with atomics on their 32-bit word. But it lays an f16
buffer out as f32, and lets the sign bits of a stored vector's elements spill into their neighbours.
"""

from collections.abc import Iterator

from iree.compiler import ir
from iree.compiler.dialects import arith, memref, vector

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.operations import Index, element_of
from hintfarm_pipelines.rewrites.narrow_types import halves

_VIEWS = {
    f"memref.{name}"
    for name in ("assume_alignment", "cast", "collapse_shape", "expand_shape", "reinterpret_cast", "subview")
}
_LOADS = ("memref.load", "vector.load", "vector.transfer_read")
_STORES = ("memref.store", "vector.store", "vector.transfer_write")


def legalize_buffers(operations: Index, missing_widths: set[int]) -> None:
    """Rewrite the accesses of a kernel that is lowered to loops."""
    for cast in operations["arith.bitcast"] if 16 in missing_widths else ():
        (source,), result = cast.operands, cast.result
        if isinstance(element_of(source), ir.F16Type) != isinstance(element_of(result), ir.F16Type):
            with ir.InsertionPoint(cast), cast.location:
                _replace(cast, [_converted(each, element_of(result)) for each in _elements(source)])
    for subspan in operations["hal.interface.binding.subspan"]:
        element = element_of(subspan.result)
        if getattr(element, "width", 0) not in missing_widths:
            continue
        views = list(_views(subspan.result))
        users = [(view, use.owner.operation) for view in views for use in view.uses]
        names = {user.name for _, user in users}
        if isinstance(element, ir.FloatType) and names & {*_LOADS} and names & {*_STORES}:
            # Emulated, a matmul that sums in its buffer gives only zeros on llvmpipe.
            raise _unsupported(f"a sum or an update inside one of {element}", "accumulate in f32, or ")
        with subspan.location:
            word = ir.IntegerType.get_signless(element.width)
            for view in views:
                old = view.type
                view.set_type(ir.MemRefType.get(old.shape, word, old.layout, old.memory_space))
        for view, user in users:
            with ir.InsertionPoint(user), user.location:
                _legalize_access(user, view)


def _views(buffer: ir.Value) -> Iterator[ir.Value]:
    yield buffer
    for use in buffer.uses:
        if use.owner.operation.name in _VIEWS:
            yield from _views(use.owner.result)


def _legalize_access(user: ir.Operation, buffer: ir.Value) -> None:
    if user.name in _LOADS:
        element = element_of(user.result)
        _replace(
            user,
            [_converted(memref.load(buffer, each), element) for each in _indices(user, buffer, user.result)],
        )
    elif user.name in _STORES:
        value = user.operands[0]
        for each, place in zip(_elements(value), _indices(user, buffer, value), strict=True):
            memref.store(_converted(each, element_of(buffer)), buffer, place)
        user.erase()
    elif user.name not in (*_VIEWS, "memref.dim"):
        raise _unsupported(f"this {user.name} of one")


def _converted(value: ir.Value, element: ir.Type) -> ir.Value:
    """The same bits under another type."""
    if isinstance(value.type, ir.F16Type):
        value = halves.encode(value)
    if isinstance(element, ir.F16Type):
        return halves.decode(_converted(value, ir.IntegerType.get_signless(16)))
    return value if value.type == element else arith.bitcast(element, value)


def _indices(access: ir.Operation, buffer: ir.Value, value: ir.Value) -> list[list[ir.Value]]:
    """The indices of each element that a load or a store touches."""
    view, start = access.opview, list(access.opview.indices)
    if not isinstance(value.type, ir.VectorType):
        return [start]
    rank = value.type.rank
    plain = "transfer" not in access.name or (
        view.mask is None
        and all(view.in_bounds)
        and view.permutation_map.value == ir.AffineMap.get_minor_identity(buffer.type.rank, rank)
    )
    if not plain or rank > 1:
        raise _unsupported(f"this {access.name} of one")
    steps = range(1, value.type.shape[0] if rank else 1)
    return [start, *([*start[:-1], arith.addi(start[-1], arith.constant(start[-1].type, n))] for n in steps)]


def _elements(value: ir.Value) -> list[ir.Value]:
    return list(vector.ToElementsOp(value).results) if isinstance(value.type, ir.VectorType) else [value]


def _replace(operation: ir.Operation, elements: list[ir.Value]) -> None:
    type_ = operation.result.type
    value = vector.from_elements(type_, elements) if isinstance(type_, ir.VectorType) else elements[0]
    operation.result.replace_all_uses_with(value)
    operation.erase()


def _unsupported(what: str, remedy: str = "") -> StepError:
    return StepError(
        FAILURE_KIND_COMPILE,
        f"the target has no 8- or 16-bit buffers, and {what} cannot be emulated: "
        f"{remedy}name the GPU, as in vulkan-rdna3",
    )
