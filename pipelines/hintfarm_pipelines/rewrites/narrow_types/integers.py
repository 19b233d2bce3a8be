"""Compute each integer operation, at any width up to 64, in a word or a pair of words.

Invariant: an integer is carried zero-extended. An operation that reads a sign extends it first, and every
result is cut back to its width.
"""

from collections.abc import Callable
from typing import TypeVar

from iree.compiler import ir
from iree.compiler.dialects import arith

from hintfarm_pipelines.rewrites.narrow_types.pairs import Pair
from hintfarm_pipelines.rewrites.scalars import Flag, Integer, Word, repeat, word

N = TypeVar("N", bound=Integer)


def wrapped(number: N, width: int) -> N:
    return number & 2**width - 1 if width < number.bits else number


def sign_extended(number: N, width: int) -> N:
    spare = number.bits - width
    return (number << spare).signed_shift_right(spare) if spare else number


def resized(number: Integer, width: int, new_width: int, *, signed: bool = False) -> Integer:
    if signed and new_width > width:
        number = sign_extended(number, width)
    if new_width <= Word.bits:
        number = number.low
    elif isinstance(number, Word):
        number = Pair(number, number.signed_shift_right(31) if signed else word(0))
    return wrapped(number, new_width) if signed or new_width < width else number


def _count(number: Word, like: Integer) -> Integer:
    return resized(number, Word.bits, like.bits)


def _signed_divmod(a: N, b: N) -> tuple[N, N]:
    """Round towards zero. The remainder has the sign of the dividend."""
    dividend, divisor = (each.signed_less(0).select(-each, each) for each in (a, b))
    quotient, remainder = divmod(dividend, divisor)
    return (a ^ b).signed_less(0).select(-quotient, quotient), a.signed_less(0).select(-remainder, remainder)


def _floor_quotient(a: N, b: N) -> N:
    quotient, remainder = _signed_divmod(a, b)
    return ((remainder > 0) & (a ^ b).signed_less(0)).select(quotient - 1, quotient)


def _ceil_quotient(a: N, b: N) -> N:
    quotient, remainder = _signed_divmod(a, b)
    return ((remainder > 0) & ~(a ^ b).signed_less(0)).select(quotient + 1, quotient)


def _unsigned_ceil_quotient(a: N, b: N) -> N:
    quotient, remainder = divmod(a, b)
    return (remainder > 0).select(quotient + 1, quotient)


def _power(base: N, exponent: N) -> N:
    def step(result: N, square: N, rest: N) -> list[N]:
        return [(rest & 1).equals(1).select(result * square, result), square * square, rest >> 1]

    size = exponent.signed_less(0).select(-exponent, exponent)
    results: list[N] = repeat(word(size.bits) - size.leading_zeros(), step, base.like(1), base, size)
    # A negative power of anything but 1 and -1 is a fraction, which rounds to 0.
    return (exponent.signed_less(0) & (abs(base) > 1)).select(base.like(0), results[0])


_UNSIGNED: dict[str, Callable[..., Integer]] = {
    "arith.addi": lambda a, b: a + b,
    "arith.subi": lambda a, b: a - b,
    "arith.muli": lambda a, b: a * b,
    "arith.andi": lambda a, b: a & b,
    "arith.ori": lambda a, b: a | b,
    "arith.xori": lambda a, b: a ^ b,
    "arith.shli": lambda a, b: a << b.low,
    "arith.shrui": lambda a, b: a >> b.low,
    "arith.divui": lambda a, b: divmod(a, b)[0],
    "arith.remui": lambda a, b: divmod(a, b)[1],
    "arith.ceildivui": _unsigned_ceil_quotient,
    "arith.minui": lambda a, b: (a < b).select(a, b),
    "arith.maxui": lambda a, b: (a < b).select(b, a),
    "math.ctpop": lambda a: _count(a.set_bits(), a),
}
_SIGNED: dict[str, Callable[..., Integer]] = {
    "arith.shrsi": lambda a, b: a.signed_shift_right(b.low),
    "arith.divsi": lambda a, b: _signed_divmod(a, b)[0],
    "arith.remsi": lambda a, b: _signed_divmod(a, b)[1],
    "arith.floordivsi": _floor_quotient,
    "arith.ceildivsi": _ceil_quotient,
    "arith.minsi": lambda a, b: a.signed_less(b).select(a, b),
    "arith.maxsi": lambda a, b: a.signed_less(b).select(b, a),
    "math.absi": abs,
    "math.ipowi": _power,
}


def _extended_sum(width: int, a: N, b: N) -> list[Integer]:
    total = wrapped(a + b, width)
    return [total, (total < a).word()]


def _extended_product(width: int, a: N, b: N, *, signed: bool) -> list[Integer]:
    if signed:
        a, b = sign_extended(a, width), sign_extended(b, width)
    low, high = a * b, a.high_product(b)
    if signed:
        high = high - (a.signed_shift_right(a.bits - 1) & b) - (b.signed_shift_right(b.bits - 1) & a)
    if width < a.bits:
        high = low >> width | high << a.bits - width
    return [wrapped(low, width), wrapped(high, width)]


# These depend on the width in more than their sign and their wrapping.
_BY_WIDTH: dict[str, Callable[..., list[Integer]]] = {
    "math.ctlz": lambda width, a: [_count(a.leading_zeros() - (a.bits - width), a)],
    "math.cttz": lambda width, a: [_count(wrapped(a - 1 & (a ^ -1), width).set_bits(), a)],
    "arith.addui_extended": _extended_sum,
    "arith.subui_extended": lambda width, a, b: [wrapped(a - b, width), (a < b).word()],
    "arith.mului_extended": lambda width, a, b: _extended_product(width, a, b, signed=False),
    "arith.mulsi_extended": lambda width, a, b: _extended_product(width, a, b, signed=True),
}
OPERATIONS = (*_UNSIGNED, *_SIGNED, *_BY_WIDTH)


def compute(name: str, width: int, *operands: Integer) -> list[Integer]:
    """Give the results of one of `OPERATIONS`."""
    if name in _BY_WIDTH:
        return _BY_WIDTH[name](width, *operands)
    if name in _SIGNED:
        return [wrapped(_SIGNED[name](*(sign_extended(each, width) for each in operands)), width)]
    return [wrapped(_UNSIGNED[name](*operands), width)]


def compare(predicate: ir.IntegerAttr, width: int, a: N, b: N) -> Flag:
    kind = arith.CmpIPredicate(predicate.value).name
    if kind in ("eq", "ne"):
        return a.equals(b) if kind == "eq" else ~a.equals(b)
    if kind.endswith(("gt", "le")):
        a, b = b, a
    less = a < b if kind.startswith("u") else sign_extended(a, width).signed_less(sign_extended(b, width))
    return ~less if kind.endswith("e") else less
