"""Between the 16 bits of an f16 and its value, on a target that holds every f16 as an f32."""

from collections.abc import Callable

from iree.compiler import ir
from iree.compiler.dialects import arith

# The bits of an f32: its infinity, the first number past f16's range, and f16's least normal number.
_INFINITY, _TOO_LARGE, _LEAST_NORMAL = 0x7F800000, 0x47800000, 0x38800000
# An f32 has 13 more bits of fraction, and an exponent whose bias is 112 greater.
_SHIFT, _BIAS = 13, 112 << 23


def decode(bits: ir.Value) -> ir.Value:
    """From i16 to f16, without a subnormal f32 on the way, since a GPU may flush that to zero."""
    word = arith.extui(_integer(32), bits)
    size = _with(arith.andi, word, 0x7FFF)
    moved = _with(arith.shli, size, _SHIFT)
    subnormal = _as_word(_with(arith.mulf, arith.uitofp(ir.F32Type.get(), size), 2.0**-24))
    finite = arith.select(_below(size, 0x0400), subnormal, _with(arith.addi, moved, _BIAS))
    unsigned = arith.select(_below(size, 0x7C00), finite, _with(arith.ori, moved, _INFINITY))
    sign = _with(arith.shli, _with(arith.andi, word, 0x8000), 16)
    return arith.truncf(ir.F16Type.get(), arith.bitcast(ir.F32Type.get(), arith.ori(unsigned, sign)))


def encode(half: ir.Value) -> ir.Value:
    """From an f16 that is really held as an f32 to i16, rounded to the nearest, and on a tie to the even."""
    word = _as_word(arith.extf(ir.F32Type.get(), half))
    size = _with(arith.andi, word, 0x7FFFFFFF)
    normal = _rounded(_with(arith.subi, size, _BIAS), arith.constant(word.type, _SHIFT))
    # A subnormal f16 counts steps of 2^-24, of which an f32 holds fraction * 2^(exponent - 126).
    fraction = _with(arith.ori, _with(arith.andi, size, 0x7FFFFF), 0x800000)
    places = arith.subi(arith.constant(word.type, 126), _with(arith.shrui, size, 23))
    subnormal = _rounded(fraction, _with(arith.minui, places, 31))
    finite = arith.select(_below(size, _LEAST_NORMAL), subnormal, normal)
    other = arith.select(
        _below(size, _INFINITY + 1), arith.constant(word.type, 0x7C00), arith.constant(word.type, 0x7E00)
    )
    unsigned = arith.select(_below(size, _TOO_LARGE), finite, other)
    sign = _with(arith.andi, _with(arith.shrui, word, 16), 0x8000)
    return arith.trunci(_integer(16), arith.ori(unsigned, sign))


def _rounded(number: ir.Value, places: ir.Value) -> ir.Value:
    """Shifted right, to the nearest, and on a tie to the even."""
    one = arith.constant(number.type, 1)
    under_half = arith.shrui(arith.subi(arith.shli(one, places), one), one)
    odd = arith.andi(arith.shrui(number, places), one)
    return arith.shrui(arith.addi(arith.addi(number, under_half), odd), places)


def _with(operation: Callable[[ir.Value, ir.Value], ir.Value], value: ir.Value, number: float) -> ir.Value:
    return operation(value, arith.constant(value.type, number))


def _below(value: ir.Value, bound: int) -> ir.Value:
    return arith.cmpi(arith.CmpIPredicate.ult, value, arith.constant(value.type, bound))


def _as_word(number: ir.Value) -> ir.Value:
    return arith.bitcast(_integer(32), number)


def _integer(width: int) -> ir.Type:
    return ir.IntegerType.get_signless(width)
