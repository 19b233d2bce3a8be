"""Computes the trigonometric functions and their inverses.

IREE subtracts multiples of a rounded pi / 2, which leaves no right digit of a large angle's sine. Here the
angle is reduced in integers, by the method of Payne and Hanek.
"""

from math import factorial, pi
from math import tan as _tan

from hintfarm_pipelines.rewrites.scalars import BIAS, FRACTION_BITS, SIGN, Float, Word, word

# The bits of 1 / (2 pi), a word at a time, from its whole part on.
_TURNS = (0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410, 0x7F9458EA)


def _turns(x: Float) -> tuple[Word, Word]:
    """Give the first 64 bits of the fraction of |x| / (2 pi), high word first, for an |x| from 1/2 on."""
    start = x.exponent() - (BIAS + FRACTION_BITS - 32)
    words = [word(each) for each in _TURNS[:4]]
    for first in range(1, len(_TURNS) - 3):
        is_first = (start >> 5).equals(first)
        words = [is_first.select(word(new), old) for new, old in zip(_TURNS[first:], words, strict=False)]
    places = start & 31
    high, middle, low = (words[n] << places | words[n + 1] >> 1 >> (places ^ 31) for n in range(3))
    factor = x.significand()
    lower = factor * middle + factor.high_product(low)
    return factor * high + factor.high_product(middle) + (lower < factor * middle).word(), lower


def _reduced(x: Float) -> tuple[Word, Float]:
    """Give a number of quarter turns and an angle within pi / 4 of zero, whose sum is |x|."""
    high, low = _turns(x)
    quarters = high + 2**29 >> 30
    rest = high - (quarters << 30)
    negative = rest.signed_shift_right(31)
    size = (rest ^ negative).to_float() + ((low ^ negative) >> 1).to_float() * 2.0**-31
    angle = (size * (2 * pi * 2.0**-32)).with_sign_of(rest.as_float())
    is_small = abs(x) < pi / 4
    return is_small.select(word(0), quarters), is_small.select(abs(x), angle)


def _sine_of(quarters: Word, angle: Float) -> Float:
    square = angle * angle
    sine = angle * square.polynomial([(-1) ** n / factorial(2 * n + 1) for n in range(5)])
    cosine = square.polynomial([(-1) ** n / factorial(2 * n) for n in range(6)])
    return _flipped((quarters & 1).equals(0).select(sine, cosine), quarters << 30)


def _flipped(x: Float, top_bit: Word) -> Float:
    return (x.as_word() ^ top_bit & SIGN).as_float()


def sin(x: Float) -> Float:
    return x.is_finite().select(_flipped(_sine_of(*_reduced(x)), x.as_word()), x.nan())


def cos(x: Float) -> Float:
    quarters, angle = _reduced(x)
    return x.is_finite().select(_sine_of(quarters + 1, angle), x.nan())


def tan(x: Float) -> Float:
    return sin(x) / cos(x)


def atan2(y: Float, x: Float) -> Float:
    is_steep = abs(y) > abs(x)
    ratio = is_steep.select(abs(x), abs(y)) / is_steep.select(abs(y), abs(x))
    # Two zeros and two infinities have no quotient.
    ratio = y.equals(0).select(x.like(0), abs(y).equals(abs(x)).select(x.like(1), ratio))
    is_turned = ratio > _tan(pi / 8)
    small = is_turned.select((ratio - 1) / (ratio + 1), ratio)
    angle = small * (small * small).polynomial([(-1) ** n / (2 * n + 1) for n in range(9)])
    angle = is_turned.select(angle + pi / 4, angle)
    angle = is_steep.select(x.like(pi / 2) - angle, angle)
    angle = x.as_word().signed_less(0).select(x.like(pi) - angle, angle)
    return (x.is_nan() | y.is_nan()).select(x.nan(), angle.with_sign_of(y))


def atan(x: Float) -> Float:
    return atan2(x, x.like(1))


def _other_side(x: Float) -> Float:
    return (abs(x) > 1).select(x.nan(), ((x.like(1) - x) * (x + 1)).apply("math.sqrt"))


def asin(x: Float) -> Float:
    return atan2(x, _other_side(x))


def acos(x: Float) -> Float:
    return atan2(_other_side(x), x)
