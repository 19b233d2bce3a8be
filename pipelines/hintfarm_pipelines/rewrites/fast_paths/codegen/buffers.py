"""Loads and stores elements of bindings and of workgroup memory, several at once where alignment is proved.

Invariant: a wide access touches only a group of elements that lies wholly inside the buffer, and a wide store
only a group whose every element is being stored.
"""

from collections.abc import Mapping, Sequence

from iree.compiler import ir
from iree.compiler.dialects import memref

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.rewrites.fast_paths.codegen import vectors
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ZERO, Index, product
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import Buffer
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import WIDTH, Scalar, Scalars, compute

_WORD = 32


def group_size(buffer: Buffer) -> int:
    """Return how many elements an aligned access takes at once: four, or a whole word of narrower ones."""
    bits = buffer.element.width
    count = max(WIDTH, _WORD // bits)
    is_aligned = buffer.byte_offset.is_multiple_of(count * bits // 8)
    return int(count) if bits <= _WORD and is_aligned and product(buffer.shape).is_multiple_of(count) else 1


def load(builder: Builder, buffer: Buffer, addresses: Sequence[Index]) -> Scalars:
    count = group_size(buffer)

    def element(address: Index) -> Scalar:
        group, rest = address.split(count)
        if count == 1 or rest.constant is None:
            return builder.once((buffer, address), lambda: _load(builder, buffer, address, 1))
        return builder.once((buffer, group, count), lambda: _load_group(builder, buffer, group))[
            rest.constant
        ]

    return [element(each) for each in addresses]


def store(builder: Builder, buffer: Buffer, values: Mapping[Index, Scalar]) -> None:
    count, left = group_size(buffer), dict(values)
    for address in values:
        group = [address + place for place in range(count)]
        if count > 1 and address.is_multiple_of(count) and all(each in left for each in group):
            value = _joined(builder, [left.pop(each) for each in group])
            _store(builder, _view(builder, buffer, count), address // count, value)
    for address, scalar in left.items():
        _store(builder, _view(builder, buffer, 1), address, vectors.alone(builder, scalar))


class Shared:
    """Workgroup memory with `slots` slots of `width` scalars. Those with the same name and size are one."""

    def __init__(self, builder: Builder, name: str, element: ir.Type, slots: int, width: int) -> None:
        self._builder, self._slots = builder, slots
        self._lanes = WIDTH if width % WIDTH == 0 else 1
        self._parts = width // self._lanes
        unit = ir.VectorType.get([WIDTH], element) if self._lanes > 1 else element
        self._memory = builder.workgroup_memory(name, unit, slots * self._parts)

    def load(self, slot: Index) -> Scalars:
        places = [self._builder.value(slot + part * self._slots) for part in range(self._parts)]
        return vectors.lanes(*(memref.load(self._memory, [each], ip=self._builder.here) for each in places))

    def store(self, slot: Index, scalars: Scalars) -> None:
        for part in range(self._parts):
            value = vectors.pack(self._builder, scalars[part * self._lanes :][: self._lanes])
            _store(self._builder, self._memory, slot + part * self._slots, value)


def _view(builder: Builder, buffer: Buffer, count: int) -> ir.Value:
    """Return the buffer as a flat memref of single elements or of groups. Narrow groups are plain words."""

    def make() -> ir.Value:
        unit, words = buffer.element, count * buffer.element.width // _WORD
        if count > 1:
            word = unit if unit.width == _WORD else ir.IntegerType.get_signless(_WORD)
            unit = ir.VectorType.get([words], word) if words > 1 else word
        length = builder.value(product(buffer.shape) // count)
        return dispatches.flat_subspan(buffer.subspan, unit, length, buffer.byte_offset != ZERO)

    return builder.once((buffer, "view", count), make, depth=0)


def _load(builder: Builder, buffer: Buffer, place: Index, count: int) -> ir.Value:
    return memref.load(_view(builder, buffer, count), [builder.value(place)], ip=builder.here)


def _store(builder: Builder, memory: ir.Value, place: Index, value: ir.Value) -> None:
    memref.store(value, memory, [builder.value(place)], ip=builder.here)


def _load_group(builder: Builder, buffer: Buffer, group: Index) -> Scalars:
    words = vectors.lanes(_load(builder, buffer, group, group_size(buffer)))
    bits = buffer.element.width
    if bits == _WORD:
        return words
    shifts = _shifts(builder, bits)
    shifted = compute(builder, "arith.shrui", [word for word in words for _ in shifts], shifts * len(words))
    integers = compute(builder, "arith.trunci", shifted, result=ir.IntegerType.get_signless(bits))
    return _as_type(builder, integers, buffer.element)


def _joined(builder: Builder, scalars: Scalars) -> ir.Value:
    bits = vectors.element_type(scalars[0]).width
    if bits == _WORD:
        return vectors.pack(builder, scalars)
    shifts = _shifts(builder, bits)
    integers = _as_type(builder, scalars, ir.IntegerType.get_signless(bits))
    wide = compute(builder, "arith.extui", integers, result=ir.IntegerType.get_signless(_WORD))
    shifted = compute(builder, "arith.shli", wide, shifts * (len(wide) // len(shifts)))
    words = shifted[:: len(shifts)]
    for place in range(1, len(shifts)):
        words = compute(builder, "arith.ori", words, shifted[place :: len(shifts)])
    return vectors.pack(builder, words)


def _shifts(builder: Builder, bits: int) -> Scalars:
    return [builder.constant(ir.IntegerType.get_signless(_WORD), each) for each in range(0, _WORD, bits)]


def _as_type(builder: Builder, scalars: Scalars, element: ir.Type) -> Scalars:
    same = vectors.element_type(scalars[0]) == element
    return scalars if same else compute(builder, "arith.bitcast", scalars, result=element)
