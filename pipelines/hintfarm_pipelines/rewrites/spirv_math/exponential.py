"""Computes powers and logarithms, and the complementary error function."""

from math import factorial, inf, log, pi, sqrt

from hintfarm_pipelines.rewrites.scalars import (
    BIAS,
    FRACTION,
    FRACTION_BITS,
    SIGN,
    Float,
    Integer,
    float_bits,
    repeat,
    word,
)

# Past this, a power of two is 0 or infinite.
_SATURATED = 160.0
# Up to this constant exponent, products are cheaper than a logarithm, and as precise.
_MULTIPLIED = 16
# Of the continued fraction of erfc: enough for an f32 from 1 on.
_FRACTION_TERMS = 32


def _scaled_power(whole: Float, fraction: Float) -> Float:
    """Give 2 ** (whole + fraction). The whole number is within `_SATURATED`, and the fraction about 1/2."""
    result = fraction.polynomial([log(2) ** n / factorial(n) for n in range(8)])
    # Each half of the exponent fits an f32. They are applied to the bits and by a product, so that a driver
    # cannot multiply them first.
    exponent = whole.to_integer()
    half = exponent.signed_shift_right(1)
    result = (result.as_word() + (half << FRACTION_BITS)).as_float()
    return result * (exponent - half + BIAS << FRACTION_BITS).as_float()


def _nearest(x: Float) -> Float:
    return (x + 0.5).apply("math.floor")


def _saturated(exponent: Float, result: Float) -> Float:
    return (abs(exponent) > _SATURATED).select(
        (exponent < 0).select(result.like(0), result.like(inf)), result
    )


def exp2(x: Float) -> Float:
    whole = _nearest(x)
    return x.is_nan().select(x, _saturated(x, _scaled_power(whole, x - whole)))


def expm1(x: Float) -> Float:
    series = x * x.polynomial([1 / factorial(n + 1) for n in range(8)])
    return (abs(x) < 0.5).select(series, x.apply("math.exp") - 1)


def _small_log1p(x: Float) -> Float:
    """Sum the series of 2 atanh(x / (x + 2)), for an x from -0.3 to 0.42."""
    s = x / (x * 0.5 + 1)
    return s * (s * s).polynomial([1 / (4**n * (2 * n + 1)) for n in range(5)])


def _split_log2(x: Float) -> tuple[Float, Float]:
    """Give the logarithm of a finite number's size, as a whole number and a fraction within 1/2."""
    least = float_bits(sqrt(0.5))
    moved = x.magnitude() - least
    near_one = ((moved & FRACTION) + least).as_float()
    fraction = _small_log1p(near_one - 1) * (1 / log(2))
    return moved.signed_shift_right(FRACTION_BITS).to_float(), fraction


def log2(x: Float) -> Float:
    whole, fraction = _split_log2(x)
    result = x.equals(0).select(x.like(-inf), x.is_finite().select(whole + fraction, x))
    return (x < 0).select(x.nan(), result)


def log10(x: Float) -> Float:
    return log2(x) * (log(2) / log(10))


def log1p(x: Float) -> Float:
    return (abs(x) < 0.3).select(_small_log1p(x), log2(x + 1) * log(2))


def _leading_half(x: Float) -> Float:
    """Keep 12 significant bits, so that a product with another such number is exact."""
    return (x.as_word() & 0xFFFFF000).as_float()


def _power_of_size(a: Float, b: Float) -> Float:
    whole, fraction = _split_log2(a)
    exponent = b * log2(abs(a))
    nearest, leading = _nearest(exponent), _leading_half(b)
    rest = (leading * whole - nearest) + ((b - leading) * whole + b * fraction)
    return _saturated(exponent, _scaled_power(nearest, rest))


def power(a: Float, b: Float) -> Float:
    """Give C's `powf`. IREE takes `exp(b * log(a))`, which is NaN for every negative base."""
    if (known := b.literal()) is not None and known.is_integer() and abs(known) <= _MULTIPLIED:
        return _constant_power(a, int(known))
    is_whole = b.apply("math.floor").equals(b)
    is_odd = is_whole & ~(b * 0.5).apply("math.floor").equals(b * 0.5)
    size = abs(a).equals(1).select(a.like(1), _power_of_size(a, b))
    result = is_odd.select(size.with_sign_of(a), size)
    undefined = a.is_nan() | b.is_nan() | (a < 0) & a.is_finite() & ~is_whole
    return (b.equals(0) | a.equals(1)).select(a.like(1), undefined.select(a.nan(), result))


def _constant_power(base: Float, exponent: int) -> Float:
    if exponent < 0:
        return _constant_power(base.like(1) / base, -exponent)
    if exponent < 2:
        return base if exponent else base.like(1)
    root = _constant_power(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def integer_power(base: Float, exponent: Integer) -> Float:
    """Square and multiply. The exponent is signed."""
    size = abs(exponent)

    def step(result: Float, square: Float, rest: Integer) -> list[Float | Integer]:
        return [(rest.low & 1).equals(1).select(result * square, result), square * square, rest >> 1]

    factor = exponent.signed_less(0).select(base.like(1) / base, base)
    result = repeat(word(size.bits) - size.leading_zeros(), step, base.like(1), factor, size)[0]
    assert isinstance(result, Float)
    return result


def cbrt(x: Float) -> Float:
    """Improve a third of the exponent by Newton's method."""
    third = divmod(x.magnitude(), word(3))[0] + float_bits(1.0) * 2 // 3
    root = (third | x.as_word() & SIGN).as_float()
    for _ in range(4):
        root = root + (x / (root * root) - root) * (1 / 3)
    return (x.equals(0) | ~x.is_finite()).select(x, root)


def erfc(x: Float) -> Float:
    """Subtract `erf` from 1 where that loses little, and take Laplace's continued fraction elsewhere."""
    size = x.apply("arith.minimumf", 11)

    def step(tail: Float, numerator: Float) -> list[Float]:
        return [size + numerator / tail, numerator - 0.5]

    tail = repeat(word(_FRACTION_TERMS), step, size + sqrt(_FRACTION_TERMS / 2), x.like(_FRACTION_TERMS / 2))[
        0
    ]
    leading = _leading_half(size)
    decay = (leading * leading * -1).apply("math.exp") * ((leading - size) * (leading + size)).apply(
        "math.exp"
    )
    return (x > 1).select(decay / (tail * sqrt(pi)), x.like(1) - x.apply("math.erf"))
