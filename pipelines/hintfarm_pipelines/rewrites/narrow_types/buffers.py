"""Rewrite the buffers whose elements the target cannot store, and each access to them, to 32-bit words.

Invariant: the bytes in memory stay as they were. Elements that provably share a word are read or written
together, and a store of whole words needs no atomic operation.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from math import gcd, prod
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.iree.operations import literal
from hintfarm_pipelines.rewrites.narrow_types import views
from hintfarm_pipelines.rewrites.narrow_types.constants import element_bits
from hintfarm_pipelines.rewrites.narrow_types.storage import WORD_BYTES, Storage, stored_width
from hintfarm_pipelines.rewrites.narrow_types.support import UnsupportedError
from hintfarm_pipelines.rewrites.narrow_types.values import Element, Values, from_bits, shape_of, to_bits
from hintfarm_pipelines.rewrites.narrow_types.views import Size, View
from hintfarm_pipelines.rewrites.scalars import Flag, Word, index, integer_type

_LOADS = ("memref.load", "tensor.extract", "vector.load", "vector.transfer_read")
_STORES = ("memref.store", "vector.store", "vector.transfer_write")


class _Run(NamedTuple):
    """Neighbouring elements of an access."""

    position: Word
    length: int
    # None where the access has no mask and is within bounds.
    enabled: Flag | None = None


class Buffers:
    """Rewrites the buffers of one function. `multiple_of` gives a number that provably divides an index."""

    def __init__(self, values: Values, multiple_of: Callable[[ir.Value], int]) -> None:
        self._values, self._multiple_of = values, multiple_of
        self._buffers: dict[ir.Value, tuple[Storage, View]] = {}
        # The bindings whose last word may be read or written though only part of it holds elements.
        self.padded_bindings: set[int] = set()
        self.rules: dict[str, Callable[[ir.Operation], None]] = {
            "hal.interface.binding.subspan": self._bind,
            "memref.alloc": self._allocate,
            "memref.alloca": self._allocate,
            "memref.dealloc": lambda _: None,
            "memref.dim": self._dimension,
            "arith.constant": self._pack,
            **dict.fromkeys(views.VIEWS, self._view),
            **dict.fromkeys(_LOADS, self._load),
            **dict.fromkeys(_STORES, self._store),
        }

    def _bind(self, subspan: ir.Operation) -> None:
        type_, offset = subspan.result.type, subspan.opview.byte_offset
        width, support = stored_width(type_.element_type), self._values.support
        storage = Storage(_rebound(subspan, 32), width)
        storage.on_partial_word = lambda: self.padded_bindings.add(subspan.attributes["binding"].value)
        if width < 32 and not support.lacks_buffers_of(integer_type(width)):
            storage.units = _rebound(subspan, width)
        first: Size = 0
        if offset is not None and (width >= 32 or self._multiple_of(offset) % WORD_BYTES == 0):
            storage.first_word = Word(offset) >> 2
        elif offset is not None:
            first = (
                Word(offset) * (8 // width) if width < 8 else Word(offset) >> (width // 8).bit_length() - 1
            )
        self._buffers[subspan.result] = storage, views.whole(type_, subspan.opview.dynamic_dims, first)

    def _allocate(self, allocation: ir.Operation) -> None:
        type_ = allocation.result.type
        if not type_.has_static_shape:
            raise UnsupportedError
        width = stored_width(type_.element_type)
        words = ir.MemRefType.get(
            [-(-prod(type_.shape) * width // 32)], integer_type(32), None, type_.memory_space
        )
        segments = {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([0, 0])}
        new = ir.Operation.create(allocation.name, [words], [], segments).result
        storage = Storage(new, width, shared=allocation.name == "memref.alloc")
        self._buffers[allocation.result] = storage, views.whole(type_, [])

    def _pack(self, constant: ir.Operation) -> None:
        type_ = constant.result.type
        width, elements = stored_width(type_.element_type), element_bits(constant.attributes["value"])
        packed = sum(bits << place * width for place, bits in enumerate(elements))
        count = -(-len(elements) * width // 32)
        table = ir.RankedTensorType.get([count], integer_type(32))
        dense = ir.DenseElementsAttr.get(
            memoryview(packed.to_bytes(count * WORD_BYTES, "little")), type=table
        )
        self._buffers[constant.result] = Storage(arith.constant(table, dense), width), views.whole(type_, [])

    def _buffer(self, value: ir.Value) -> tuple[Storage, View]:
        if value not in self._buffers:
            raise UnsupportedError
        return self._buffers[value]

    def _view(self, operation: ir.Operation) -> None:
        storage, view = self._buffer(operation.operands[0])
        self._buffers[operation.result] = storage, views.through(operation, view)

    def _dimension(self, operation: ir.Operation) -> None:
        dimension = literal(operation.operands[1])
        if dimension is None:
            raise UnsupportedError
        size = self._buffer(operation.operands[0])[1].sizes[dimension]
        operation.result.replace_all_uses_with(views.as_index(size).value)

    def _load(self, load: ir.Operation) -> None:
        storage, view = self._buffer(load.operands[0])
        type_ = load.operands[0].type.element_type

        def read(run: _Run) -> list[Element]:
            return [from_bits(bits, type_) for bits in storage.load(run.position, run.length)]

        elements: list[Element] = []
        for run in self._runs(load, load.result.type, storage, view):
            if run.enabled is None:
                elements += read(run)
            else:
                elements += run.enabled.branch(partial(read, run), self._values.read(load.opview.padding))
        self._values.write(load.result, elements)

    def _store(self, store: ir.Operation) -> None:
        value, buffer = store.operands[0], store.operands[1]
        storage, view = self._buffer(buffer)
        bits = (to_bits(each, buffer.type.element_type) for each in self._values.read(value))

        def write(run: _Run) -> list[Element]:
            storage.store(run.position, list(islice(bits, run.length)))
            return []

        for run in self._runs(store, value.type, storage, view):
            if run.enabled is None:
                write(run)
            else:
                run.enabled.branch(partial(write, run), [])

    def _runs(self, access: ir.Operation, moved: ir.Type, storage: Storage, view: View) -> Iterator[_Run]:
        indices, shape = [Word(each) for each in access.opview.indices], shape_of(moved)
        start, count = view.position(indices), prod(shape)
        if len(shape) > 1:
            raise UnsupportedError
        if not shape:
            yield _Run(start, 1)
            return
        axis = _axis(access, len(indices))
        stride = 0 if axis is None else view.strides[axis]
        if conditions := self._conditions(access, count, indices, view, axis):
            yield from (_Run(start + views.times(stride, n), 1, conditions[n]) for n in range(count))
            return
        length = gcd(self._multiple_of(start.value), count, storage.per_word) if stride == 1 else 1
        yield from (_Run(start + views.times(stride, n), length) for n in range(0, count, length))

    def _conditions(
        self, access: ir.Operation, count: int, indices: Sequence[Word], view: View, axis: int | None
    ) -> list[Flag]:
        """Say for each element of a transfer whether it is made. The list is empty if all are."""
        if "in_bounds" not in access.attributes:
            return []
        mask = access.opview.mask
        flags = [] if mask is None else [each > 0 for each in self._values.read(mask)]
        if axis is None or all(access.attributes["in_bounds"]):
            return flags
        inside = [(indices[axis] + n).signed_less(view.sizes[axis]) for n in range(count)]
        return [a & b for a, b in zip(flags, inside, strict=True)] if flags else inside


def _axis(access: ir.Operation, rank: int) -> int | None:
    """Give the dimension that a vector runs along, or None if it repeats one element."""
    if "permutation_map" not in access.attributes:
        return rank - 1 if rank else None
    (expression,) = access.attributes["permutation_map"].value.results
    return int(expression.position) if isinstance(expression, ir.AffineDimExpr) else None


def _rebound(subspan: ir.Operation, width: int) -> ir.Value:
    """Bind the same buffer from its start, as an array of integers. SPIR-V does not use the array's size."""
    unknown = ir.ShapedType.get_dynamic_size()
    type_ = ir.MemRefType.get([unknown], integer_type(width), None, subspan.result.type.memory_space)
    attributes = {name: subspan.attributes[name] for name in subspan.attributes}
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([1, 1])
    return ir.Operation.create(
        subspan.name, [type_], [index(0).value, index(2**31 - 1).value], attributes
    ).result
