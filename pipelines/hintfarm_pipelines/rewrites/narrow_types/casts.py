"""Convert an element from one type to another, where either may be carried."""

from collections.abc import Callable
from functools import partial

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.rewrites.narrow_types import floats
from hintfarm_pipelines.rewrites.narrow_types.integers import resized, sign_extended, wrapped
from hintfarm_pipelines.rewrites.narrow_types.pairs import Pair
from hintfarm_pipelines.rewrites.narrow_types.support import TypeSupport
from hintfarm_pipelines.rewrites.narrow_types.values import Element, from_bits, to_bits
from hintfarm_pipelines.rewrites.scalars import (
    BIAS,
    FRACTION_BITS,
    Float,
    Integer,
    Word,
    emit,
    integer_type,
    word,
)


def _resize(number: Integer, source: ir.Type, result: ir.Type, _: TypeSupport, *, signed: bool) -> Integer:
    return resized(number, source.width, result.width, signed=signed)


def _index_cast(
    number: Integer, source: ir.Type, result: ir.Type, support: TypeSupport, *, signed: bool
) -> Integer:
    name, bits = "arith.index_cast" if signed else "arith.index_castui", support.index_bits
    if isinstance(source, ir.IndexType):
        index, i32 = number.low, integer_type(32)
        low = Word(emit(name, i32, index.value))
        whole: Integer = Pair(low, Word(emit(name, i32, (index >> 32).value))) if bits == 64 else low
        return resized(whole, bits, result.width, signed=signed)
    if source.width == 1:
        # Two casts would be folded into one from i1, which IREE cannot lower.
        one, zero = (Word(arith.constant(result, each)) for each in (-1 if signed else 1, 0))
        return (number.low > 0).select(one, zero)
    whole = resized(number, source.width, bits, signed=signed)
    if not isinstance(whole, Pair):
        return Word(emit(name, result, whole.low.value))
    low, high = (Word(emit("arith.index_castui", result, part)) for part in whole.parts)
    return high << 32 | low


def _to_float(number: Integer, source: ir.Type, result: ir.Type, _: TypeSupport, *, signed: bool) -> Float:
    carrier = floats.carrier_of(result)
    if signed:
        number = sign_extended(number, source.width)
    if not isinstance(number, Pair):
        converted = Float(emit("arith.sitofp" if signed else "arith.uitofp", carrier, number.low.value))
    elif signed:
        size = _pair_to_float(abs(number), carrier)
        converted = number.signed_less(0).select(size.apply("arith.negf"), size)
    else:
        converted = _pair_to_float(number, carrier)
    is_exact = source.width <= 8 and result.width >= 16
    return converted if is_exact else floats.rounded(converted, result)


def _pair_to_float(number: Pair, type_: ir.Type) -> Float:
    def converted(part: Word) -> Float:
        return Float(emit("arith.uitofp", type_, part.value))

    if type_.width > 32:
        return converted(number.high) * 2.0**32 + converted(number.low)
    # To round once, convert the top 32 bits, the last of which says whether any lower one is set.
    spare = number.high.leading_zeros()
    top = number << spare
    scale = (word(BIAS + 32) - spare << FRACTION_BITS).as_float()
    return converted(top.high | (top.low > 0).word()) * scale


def _to_integer(number: Float, _: ir.Type, result: ir.Type, __: TypeSupport, *, signed: bool) -> Integer:
    def converted(name: str, value: Float) -> Word:
        return Word(emit(name, integer_type(32), value.value))

    if result.width <= 32:
        name = "arith.fptosi" if signed or result.width < 32 else "arith.fptoui"
        return wrapped(converted(name, number), result.width)
    size = abs(number)
    high = (size * 2.0**-32).apply("math.floor")
    whole = Pair(converted("arith.fptoui", size - high * 2.0**32), converted("arith.fptoui", high))
    return wrapped((number < 0).select(-whole, whole), result.width)


def _convert_float(number: Float, _: ir.Type, result: ir.Type, __: TypeSupport) -> Float:
    return floats.rounded(number, result)


def _extend_float(number: Float, _: ir.Type, result: ir.Type, __: TypeSupport) -> Float:
    return floats.rounded(number, result) if result.width > 32 else Float(number.value)


# Each takes the element, its type, the result's type, and the target's types.
CASTS: dict[str, Callable[[Element, ir.Type, ir.Type, TypeSupport], Element]] = {
    "arith.extsi": partial(_resize, signed=True),
    "arith.extui": partial(_resize, signed=False),
    "arith.trunci": partial(_resize, signed=False),
    "arith.index_cast": partial(_index_cast, signed=True),
    "arith.index_castui": partial(_index_cast, signed=False),
    "arith.sitofp": partial(_to_float, signed=True),
    "arith.uitofp": partial(_to_float, signed=False),
    "arith.fptosi": partial(_to_integer, signed=True),
    "arith.fptoui": partial(_to_integer, signed=False),
    "arith.extf": _extend_float,
    "arith.truncf": _convert_float,
    "arith.convertf": _convert_float,
    "arith.bitcast": lambda element, source, result, _: from_bits(to_bits(element, source), result),
}
