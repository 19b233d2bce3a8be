"""Hold each value of a type that the target lacks as a list of scalars, one for each element.

Invariant: an integer is carried zero-extended in a `Word` or a `Pair`, and a narrow float in an f32 that it
can represent exactly.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith, vector

from hintfarm_pipelines.iree.operations import producer
from hintfarm_pipelines.rewrites.narrow_types.formats import FORMATS
from hintfarm_pipelines.rewrites.narrow_types.pairs import Pair
from hintfarm_pipelines.rewrites.narrow_types.support import TypeSupport, UnsupportedError
from hintfarm_pipelines.rewrites.scalars import Float, Integer, Scalar, Word, constant, emit, integer_type

# A Word, a Pair or a Float. The operation's verifier, not Python's types, says which.
Element = Any


def element_type(type_: ir.Type) -> ir.Type:
    return getattr(type_, "element_type", type_)


def shape_of(type_: ir.Type) -> list[int]:
    return list(getattr(type_, "shape", ()))


def to_bits(element: Element, type_: ir.Type) -> Integer:
    if isinstance(element, Integer):
        return element
    if type_.width > Word.bits:
        raise UnsupportedError
    assert isinstance(element, Float)
    if type_.width == Word.bits:
        return element.as_word()
    return element.encoded or FORMATS[str(type_)].encode(element)


def from_bits(bits: Integer, type_: ir.Type) -> Element:
    if not isinstance(type_, ir.FloatType):
        return bits
    if type_.width > Word.bits:
        raise UnsupportedError
    return bits.low.as_float() if type_.width == Word.bits else FORMATS[str(type_)].decode(bits.low)


class Values:
    """Maps the values of one function to their elements, and converts at the border with native types."""

    def __init__(self, support: TypeSupport) -> None:
        self.support = support
        self._elements: dict[ir.Value, list[Element]] = {}

    def is_carried(self, value: ir.Value) -> bool:
        return self.support.lacks(element_type(value.type))

    def read(self, value: ir.Value) -> list[Element]:
        """Give the elements of any scalar or vector, in row-major order."""
        if self.is_carried(value):
            if value not in self._elements:
                raise UnsupportedError
            return self._elements[value]
        if not isinstance(value.type, ir.VectorType):
            return [_widened(value)]
        if (source := producer(value, "arith.constant")) and source.attributes["value"].is_splat:
            scalar = arith.constant(value.type.element_type, source.attributes["value"].get_splat_value())
            return [_widened(scalar)] * prod(value.type.shape)
        positions = product(*map(range, value.type.shape))
        return [_widened(vector.extract(value, [], list(position))) for position in positions]

    def write(self, value: ir.Value, elements: Sequence[Element]) -> None:
        """Make these elements stand for a value."""
        if self.is_carried(value):
            self._elements[value] = list(elements)
            return
        scalars = [_narrowed(each, element_type(value.type)) for each in elements]
        is_vector = isinstance(value.type, ir.VectorType)
        value.replace_all_uses_with(vector.from_elements(value.type, scalars) if is_vector else scalars[0])

    def carrier_types(self, value: ir.Value) -> list[ir.Type]:
        """Give the types of the SSA values that hold a value."""
        if not self.is_carried(value):
            return [value.type]
        if isinstance(value.type, ir.MemRefType | ir.RankedTensorType):
            raise UnsupportedError
        kind, count = _carrier(element_type(value.type))
        part = ir.F32Type.get() if kind is Float else integer_type(32)
        return [part] * count * prod(shape_of(value.type))

    def carriers(self, value: ir.Value) -> list[ir.Value]:
        if not self.is_carried(value):
            return [value]
        return [part for element in self.read(value) for part in element.parts]

    def adopt(self, value: ir.Value, carriers: Iterator[ir.Value]) -> None:
        """Make the next few of some SSA values, which have its `carrier_types`, stand for a value."""
        if not self.is_carried(value):
            value.replace_all_uses_with(next(carriers))
            return
        kind, count = _carrier(element_type(value.type))
        size = prod(shape_of(value.type))
        self.write(value, [kind.from_parts([next(carriers) for _ in range(count)]) for _ in range(size)])


def _carrier(type_: ir.Type) -> tuple[type[Scalar], int]:
    if isinstance(type_, ir.FloatType):
        return Float, 1
    return (Word, 1) if type_.width <= Word.bits else (Pair, 2)


def _widened(scalar: ir.Value) -> Element:
    type_, i32 = scalar.type, integer_type(32)
    if isinstance(type_, ir.FloatType):
        if type_.width >= 32:
            return Float(scalar)
        f32, known = ir.F32Type.get(), Float(scalar).literal()
        return Float(emit("arith.extf", f32, scalar) if known is None else constant(f32, known))
    if isinstance(type_, ir.IndexType) or type_.width == 32:
        return Word(scalar)
    if type_.width < 32:
        return Word(emit("arith.extui", i32, scalar))
    high = emit("arith.shrui", type_, scalar, constant(type_, 32))
    return Pair.from_parts([emit("arith.trunci", i32, each) for each in (scalar, high)])


def _narrowed(element: Scalar, type_: ir.Type) -> ir.Value:
    if isinstance(element, Pair):
        low, high = (emit("arith.extui", type_, part) for part in element.parts)
        return emit("arith.ori", type_, low, emit("arith.shli", type_, high, constant(type_, 32)))
    (value,) = element.parts
    if value.type == type_:
        return value
    return emit("arith.truncf" if isinstance(element, Float) else "arith.trunci", type_, value)
