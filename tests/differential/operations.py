"""Lists every `arith` and `math` operation for each type, with its meaning in NumPy."""

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from tests.differential.bounds import (
    F32,
    FLOATS,
    I1,
    I32,
    INDEX,
    INTEGERS,
    Bounds,
    Type,
    all_of,
    exact,
    flushed,
    hull,
    image,
    nearest,
    rounded,
    unsigned,
    widen,
    wrap,
)


class Operation(NamedTuple):
    # The MLIR name, then a predicate or the place of a result, as in `arith.cmpi ult`.
    name: str
    operands: tuple[Type, ...]
    result: Type
    meaning: Callable[..., Bounds]
    # The text, with a field for each operand, and the suffix that picks a result.
    text: str
    suffix: str = ""


def _plain(name, operands, result, meaning, types=None):
    fields = ", ".join("{}" for _ in operands)
    comma = "," if " " in name else ""
    return Operation(name, operands, result, meaning, f"{name}{comma} {fields} : {types or operands[0]}")


def _pair(name, operands, results, meanings, types):
    text = f"{name} {', '.join('{}' for _ in operands)} : {types}"
    for place, (result, meaning) in enumerate(zip(results, meanings, strict=True)):
        yield Operation(f"{name} #{place}", operands, result, meaning, text, f"#{place}")


def _on_integers(function, kind, result, *operands, signed=True):
    values = [each.low if signed else unsigned(each.low, kind) for each in operands]
    answer = wrap(function(*values), result)
    known = all_of(each.is_exact for each in operands)
    # An index has 32 bits on Vulkan and 64 elsewhere, so only what holds at both widths is checked.
    for index in (answer,) * (result == INDEX) + tuple(each.low for each in operands if kind == INDEX):
        known = known & (index >= 0) & (index < 2**31)
    return exact(answer).where(known)


def _unbounded(function):
    """Compute with Python's integers, which do not overflow."""
    each = np.frompyfunc(
        lambda *values: function(*map(int, values)) % 2**64, function.__code__.co_argcount, 1
    )
    return lambda *values: np.asarray(each(*values)).astype(np.uint64)


def _truncated_quotient(a, b):
    return (a - np.fmod(a, b)) // b


def _ceiling_quotient(a, b):
    return a // b + (a % b != 0).astype(a.dtype)


_ORDERS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
_EQUALITIES = {"eq": operator.eq, "ne": operator.ne}
_SIGNED = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply,
    "andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor,
    "maxsi": np.maximum, "minsi": np.minimum, "shli": np.left_shift, "shrsi": np.right_shift,
}  # fmt: skip
_SIGNED_DIVISIONS = {
    "divsi": _truncated_quotient, "remsi": np.fmod, "floordivsi": np.floor_divide,
    "ceildivsi": _ceiling_quotient,
}  # fmt: skip
_UNSIGNED = {
    "maxui": np.maximum, "minui": np.minimum, "shrui": np.right_shift,
    "divui": np.floor_divide, "remui": np.remainder, "ceildivui": _ceiling_quotient,
}  # fmt: skip


def _integer_operations(kind):
    bits, one, two = kind.bits, (kind,), (kind, kind)

    def meaning(function, result=kind, signed=True):
        return partial(_on_integers, function, kind, result, signed=signed)

    # Of an i1's signed divisions only 0 / -1 is defined.
    for name, function in (_SIGNED | (_SIGNED_DIVISIONS if bits > 1 else {})).items():
        yield _plain(f"arith.{name}", two, kind, meaning(function))
    for name, function in _UNSIGNED.items():
        yield _plain(f"arith.{name}", two, kind, meaning(function, signed=False))
    for prefix, functions in (("", _EQUALITIES), ("s", _ORDERS), ("u", _ORDERS)):
        for name, function in functions.items():
            yield _plain(f"arith.cmpi {prefix}{name}", two, I1, meaning(function, I1, prefix != "u"))
    if kind == INDEX:
        return
    counts = {
        "ctpop": np.bitwise_count,
        "ctlz": _unbounded(lambda a: bits - a.bit_length()),
        "cttz": _unbounded(lambda a: (a & -a).bit_length() - 1 if a else bits),
    }
    for name, function in counts.items():
        yield _plain(f"math.{name}", one, kind, meaning(function, signed=False))
    yield _plain("math.absi", one, kind, meaning(np.abs))
    if bits > 1:
        yield _plain("math.ipowi", two, kind, meaning(np.power, signed=False))
    high = _unbounded(lambda a, b: a * b >> bits)
    for name, signed in (("arith.mulsi_extended", True), ("arith.mului_extended", False)):
        yield from _pair(name, two, two, (meaning(np.multiply), meaning(high, signed=signed)), kind)
    carry = _unbounded(lambda a, b: a + b >> bits)
    for name, low, flag in (("addui", np.add, carry), ("subui", np.subtract, np.less)):
        meanings = meaning(low), meaning(flag, I1, signed=False)
        yield from _pair(f"arith.{name}_extended", two, (kind, I1), meanings, f"{kind}, i1")


def _round_away(x):
    return np.copysign(np.floor(abs(x) + 0.5), x)


def _remainder(a, b):
    """Vulkan computes `a - b * trunc(a / b)`, which jumps where the quotient is nearly whole."""
    quotient = abs(a.low / b.low)
    steady = abs(quotient - np.rint(quotient)) > quotient * 2**-20
    result = exact(np.fmod(a.low, b.low)).widened(abs(a.low) * 2**-22)
    return result.where(a.is_exact & b.is_exact & steady & np.isfinite(b.low))


def _clamp(x, least, greatest):
    return image(np.clip, x, least, greatest).where((least.high <= greatest.low) & (x.low == x.low))


# These give one of their operands, or a number that the type holds.
_EXACT = {
    "arith.negf": np.negative, "math.absf": np.abs, "math.ceil": np.ceil, "math.floor": np.floor,
    "math.trunc": np.trunc, "math.roundeven": np.rint,
    "arith.maximumf": np.maximum, "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax, "arith.minnumf": np.fmin,
    "arith.maximumnumf": np.fmax, "arith.minimumnumf": np.fmin,
}  # fmt: skip
_ROUNDED = {"arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply}


class _Approximate(NamedTuple):
    """A function, and the error that its f32 form may have, by Vulkan's table or by its usual formula."""

    function: Callable
    ulps: Callable = lambda *_: 4
    absolute: float = 0
    domain: Callable = lambda *operands: True

    def __call__(self, kind, *operands):
        result = image(self.function, *operands)
        size = result.magnitude
        ulps = self.ulps(*(each.magnitude for each in operands), size)
        error = size * ulps * F32.ulp + self.absolute
        if kind != F32:
            error = error + size * kind.ulp + float(kind.limits.smallest_subnormal)
        finite = all_of(np.isfinite(each.magnitude) for each in operands)
        if self.function is np.exp:
            finite = operands[0].high < np.inf
        known = finite & (size < 2.0**126) & self.domain(*operands)
        return rounded(result.widened(error), kind).where(known)


def _within(limit):
    return lambda x: x.magnitude <= limit


def _wave(function):
    # Between two samples a wave can turn, by at most an eighth of the square of their distance.
    return _Approximate(
        function, absolute=2**-11, domain=lambda x: _within(1000)(x) & (x.high - x.low < 0.01)
    )


def _growing(x, _):
    return 4 + 2 * np.minimum(x, 200)


def _power(_, exponent, result):
    return 4 + 4 * exponent + 6 * np.minimum(abs(np.log2(result)), 200)


_ANGLE = {"ulps": lambda *_: 4096, "absolute": 2**-11}
_APPROXIMATE = {
    "arith.divf": _Approximate(np.divide, domain=lambda _, b: b.has_sign & (b.magnitude < 2.0**126)),
    "math.sqrt": _Approximate(np.sqrt),
    "math.rsqrt": _Approximate(lambda x: 1 / np.sqrt(x)),
    "math.cbrt": _Approximate(np.cbrt, lambda _, y: _power(_, 1, y)),
    "math.exp": _Approximate(np.exp, _growing),
    "math.exp2": _Approximate(np.exp2, _growing),
    "math.expm1": _Approximate(np.expm1, _growing, 2**-21),
    "math.sinh": _Approximate(np.sinh, _growing, 2**-21),
    "math.cosh": _Approximate(np.cosh, _growing),
    **{f"math.{name}": _Approximate(getattr(np, name), absolute=2**-21)
       for name in ("log", "log2", "log10", "log1p")},
    **{f"math.{name}": _Approximate(getattr(np, name), lambda *_: 16, 2**-19)
       for name in ("tanh", "asinh", "acosh", "atanh")},
    **{f"math.{name}": _Approximate(np.vectorize(getattr(math, name), "d"), absolute=2**-20)
       for name in ("erf", "erfc")},
    **{f"math.{name}": _Approximate(getattr(np, name), **_ANGLE) for name in ("asin", "acos", "atan")},
    "math.atan2": _Approximate(np.atan2, **_ANGLE, domain=lambda y, x: y.has_sign | (x.low > 0)),
    "math.sin": _wave(np.sin),
    "math.cos": _wave(np.cos),
    "math.tan": _Approximate(np.tan, lambda *_: 2**16, 2**-11, _within(1.5)),
    "math.powf": _Approximate(np.power, _power, domain=lambda x, y: x.has_sign & ((x.low > 0) | y.is_exact)),
}  # fmt: skip


def _decided(function, *operands):
    """Give a test's answer where it is the same all over its operands' intervals."""
    low, high = image(function, *operands)
    return exact(-(low > 0).astype(np.int64)).where(low == high)


def _compare(function, if_unordered, a, b):
    answer = _decided(lambda x, y: np.where(np.isnan(x) | np.isnan(y), if_unordered, function(x, y)), a, b)
    overlap = (a.low <= b.high) & (b.low <= a.high) & ~(a.is_exact & b.is_exact)
    return answer.where(~overlap)


def _float_operations(kind):
    one, two, three = (kind,), (kind,) * 2, (kind,) * 3
    least = float(kind.limits.smallest_normal)

    def arithmetic(function):
        return lambda *operands: rounded(image(function, *operands), kind)

    for name, function in _EXACT.items():
        yield _plain(name, one * function.nin, kind, partial(image, function))
    for name, function in _ROUNDED.items():
        yield _plain(name, two, kind, arithmetic(function))
    for name, each in _APPROXIMATE.items():
        yield _plain(name, one * getattr(each.function, "nin", 1), kind, partial(each, kind))
    waves = [partial(_APPROXIMATE[f"math.{name}"], kind) for name in ("sin", "cos")]
    yield from _pair("math.sincos", one, two, waves, kind)
    yield _plain("math.round", one, kind, partial(image, _round_away))
    yield _plain("math.copysign", two, kind, lambda a, b: image(np.copysign, a, b).where(b.has_sign))
    yield _plain("arith.remf", two, kind, lambda a, b: rounded(_remainder(a, b), kind))
    # Vulkan may round the product.
    product_of, sum_of = arithmetic(np.multiply), arithmetic(np.add)
    yield _plain("math.fma", three, kind, lambda a, b, c: sum_of(product_of(a, b), c))
    yield Operation("math.clampf", three, kind, _clamp, f"math.clampf {{}} to [{{}}, {{}}] : {kind}")

    def whole_power(x, n):
        result = _APPROXIMATE["math.powf"](kind, x, n.map(np.float64))
        return result.widened(result.magnitude * abs(n.low) * kind.ulp).where(n.is_exact)

    yield _plain("math.fpowi", (kind, I32), kind, whole_power, f"{kind}, i32")
    flush = partial(image, lambda x: np.where(abs(x) < least, 0, x))
    yield _plain("arith.flush_denormals", one, kind, lambda x: flush(rounded(x, kind)))
    tests = {"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite}
    for name, function in (tests | {"isnormal": lambda x: np.isfinite(x) & (abs(x) >= least)}).items():
        yield _plain(f"math.{name}", one, I1, partial(_decided, function))
    predicates = {
        f"{prefix}{name}": (function, prefix == "u")
        for prefix, (name, function) in product("ou", (_ORDERS | _EQUALITIES).items())
    }
    predicates |= {"ord": (lambda *_: True, False), "uno": (lambda *_: False, True)}
    for name, (function, if_unordered) in predicates.items():
        yield _plain(f"arith.cmpf {name}", two, I1, partial(_compare, function, if_unordered))


def _to_float(source, kind, signed, x):
    """A conversion may go through f32, and so round twice."""
    values = (x.low if signed else unsigned(x.low, source)).astype(np.float64)
    slack = np.where(abs(values) > 2**53, abs(values) * 2**-52, 0)
    ends = (values - slack, values + slack)
    return hull(*(nearest(each, kind) for end in ends for each in (end, nearest(end, F32)))).where(x.is_exact)


def _to_integer(kind, signed, x):
    low, high = x.map(np.trunc)
    least = -(2.0 ** (kind.bits - 1)) if signed else 0
    fits = (low == high) & (low >= least) & (low < least + 2.0**kind.bits)
    return exact(wrap(np.where(fits, low, 0).astype(np.int64 if signed else np.uint64), kind)).where(fits)


def _bitcast(source, kind, x):
    result = widen(np.asarray(x.low).astype(source.dtype).view(kind.dtype), kind)
    known = x.is_exact & (x.has_sign & (nearest(x.low, source) == x.low) if source.is_float else True)
    # A signalling NaN behaves differently from one instruction to the next.
    return (
        flushed(exact(result)).where(known & (result == result))
        if kind.is_float
        else exact(result).where(known)
    )


def _casts():
    def cast(name, source, kind, meaning):
        return _plain(f"arith.{name}", (source,), kind, meaning, f"{source} to {kind}")

    def resize(name, source, kind, signed):
        return cast(name, source, kind, partial(_on_integers, np.asarray, source, kind, signed=signed))

    for source, kind in permutations((*INTEGERS, INDEX), 2):
        if INDEX in (source, kind):
            yield from (resize("index_cast", source, kind, True), resize("index_castui", source, kind, False))
        elif source.bits < kind.bits:
            yield from (resize("extsi", source, kind, True), resize("extui", source, kind, False))
        else:
            yield resize("trunci", source, kind, True)
    for source, kind in permutations(FLOATS, 2):
        name = "convertf" if source.bits == kind.bits else "extf" if kind == F32 else "truncf"
        yield cast(name, source, kind, lambda x, kind=kind: flushed(x.map(partial(nearest, kind=kind))))
    for integer, real, (letter, signed) in product(INTEGERS, FLOATS, (("s", True), ("u", False))):
        yield cast(f"{letter}itofp", integer, real, partial(_to_float, integer, real, signed))
        yield cast(f"fpto{letter}i", real, integer, partial(_to_integer, integer, signed))
    for source, kind in permutations((*INTEGERS, *FLOATS), 2):
        if source.bits == kind.bits:
            yield cast("bitcast", source, kind, partial(_bitcast, source, kind))


def _select(condition, a, b):
    chosen = Bounds(*(np.where(condition.low != 0, x, y) for x, y in zip(a, b, strict=True)))
    return chosen.where(condition.is_exact)


OPERATIONS = [
    *(each for kind in (*INTEGERS, INDEX) for each in _integer_operations(kind)),
    *(each for kind in FLOATS for each in _float_operations(kind)),
    *(_plain("arith.select", (I1, kind, kind), kind, _select, kind) for kind in (*INTEGERS, *FLOATS, INDEX)),
    *_casts(),
]
# Their scale is an 8-bit float, which no generated program has.
LEFT_OUT = ("arith.scaling_extf", "arith.scaling_truncf")
