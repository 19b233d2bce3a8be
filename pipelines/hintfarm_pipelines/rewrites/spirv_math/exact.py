"""Computes the f32 operations that have an exact result."""

from hintfarm_pipelines.rewrites.scalars import FRACTION_BITS, Float, Word, repeat

# A remainder has 24 bits, so a word has room for this many more.
_STEP = 8


def truncate(x: Float) -> Float:
    return abs(x).apply("math.floor").with_sign_of(x)


def round_half_away(x: Float) -> Float:
    whole = abs(x).apply("math.floor")
    return (abs(x) - whole >= 0.5).select(whole + 1, whole).with_sign_of(x)


def clamp(x: Float, least: Float, most: Float) -> Float:
    return x.apply("arith.minimumf", most).apply("arith.maximumf", least)


def extreme_number(name: str, a: Float, b: Float) -> Float:
    """Apply a minimum or a maximum, but pass over a NaN."""
    return a.is_nan().select(b, b.is_nan().select(a, a.apply(name, b)))


def remainder(a: Float, b: Float) -> Float:
    """Divide the significands as integers. SPIR-V's remainder may be `a - b * trunc(a / b)`, which rounds."""
    divisor = b.significand()

    def step(rest: Word, places: Word) -> list[Word]:
        now = places.at_most(_STEP)
        return [divmod(rest << now, divisor)[1], places - now]

    places = a.exponent().at_least(b.exponent()) - b.exponent()
    start = divmod(a.significand(), divisor)[1]
    rest = repeat(places + (_STEP - 1) >> 3, step, start, places)[0]
    unit = (b.exponent() << FRACTION_BITS).as_float()
    result = (abs(a) < abs(b)).select(a, (rest.to_float() * 2.0**-FRACTION_BITS * unit).with_sign_of(a))
    return (b.equals(0) | b.is_nan() | ~a.is_finite()).select(a.nan(), result)
