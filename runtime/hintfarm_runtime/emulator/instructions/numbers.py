"""The arithmetic behind the instructions, for arrays of any of the ISA's types."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hintfarm_runtime.emulator.waves import Array

COMPARISONS: dict[str, Callable[[Array, Array], Any]] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lg": lambda a, b: (a < b) | (a > b),
    "o": lambda a, b: (a == a) & (b == b),
}
COMPARISONS |= {
    name: lambda a, b, test=COMPARISONS[opposite]: ~test(a, b)
    for name, opposite in [("u", "o"), *((f"n{each}", each) for each in ("eq", "lt", "le", "gt", "ge", "lg"))]
}


def width(x: Array) -> int:
    return 8 * x.itemsize


def unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def wide(x: Array) -> Array:
    """Convert to a type that holds a product exactly. For an f64 that is only nearly so."""
    kinds = {"u": np.uint64, "i": np.int64, "f": np.longdouble if x.itemsize == 8 else np.float64}
    return x.astype(kinds[x.dtype.kind])


def shift_left(x: Array, count: Array) -> Array:
    return np.left_shift(x, (count & width(x) - 1).astype(x.dtype))  # type: ignore[no-any-return]


def shift_right(x: Array, count: Array) -> Array:
    return np.right_shift(x, (count & width(x) - 1).astype(x.dtype))  # type: ignore[no-any-return]


def low_24(x: Array) -> Array:
    """Keep 24 bits, with their sign if the type has one."""
    return np.asarray(x << 8 >> 8)


def field(x: Array, offset: Array, size: Array) -> Array:
    """Extract `size` bits, with their sign if the type has one."""
    spare = (width(x) - np.minimum(size, width(x))).astype(x.dtype)
    return np.asarray((shift_right(x, offset) << spare >> spare) * (size != 0))


def bit_length(x: Array) -> Array:
    smeared = unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> shift
    return np.bitwise_count(smeared).astype(np.int32)


def leading_zeros(x: Array) -> Array:
    return np.where(x == 0, -1, width(x) - bit_length(x))


def leading_sign_bits(x: Array) -> Array:
    return leading_zeros(np.where(x < 0, ~x, x))


def trailing_zeros(x: Array) -> Array:
    return bit_length(x & ~x + 1) - 1


def reverse_bits(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x).byteswap().view(np.uint8), axis=1, bitorder="little")
    return np.packbits(bits, axis=1, bitorder="big").view(x.dtype)


def permute_bytes(high: Array, low: Array, selectors: Array) -> Array:
    """Selectors 0 to 7 take a byte, 8 to 11 the sign of an odd byte, 12 zero, and the rest 0xff."""
    both, result = wide(high) << 32 | low, np.zeros((1, 1), np.uint64)
    for place in range(0, 32, 8):
        selector = wide(selectors >> place & 0xFF)
        sign = (both >> (selector & 3) * 16 + 15 & 1) * 0xFF
        byte = np.where(selector < 8, both >> (selector & 7) * 8, np.where(selector < 12, sign, 0xFF))
        byte = byte * (selector != 12)
        result = result | (byte & 0xFF) << place
    return result


def truth_table(table: int, a: Array, b: Array, c: Array) -> Array:
    result = a & 0
    for row in (each for each in range(8) if table >> each & 1):
        result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def saturate(x: Array, dtype: Any) -> Array:
    """Convert to an integer type, towards zero. NaN gives 0."""
    limits = np.iinfo(dtype)
    return np.clip(np.nan_to_num(x.astype(np.float64), nan=0), limits.min, limits.max).astype(dtype)


def fma(a: Array, b: Array, c: Array) -> Array:
    return wide(a) * b + c  # type: ignore[no-any-return]


def extreme(pick: Callable[[Array, Array], Array], prefers_negative: bool) -> Callable[..., Array]:
    """Make a minimum or maximum of several values, in which -0 is less than 0."""

    def of(first: Array, *others: Array) -> Array:
        for other in others:
            tie = np.where(np.signbit(first) == prefers_negative, first, other)
            first = np.where(first == other, tie, pick(first, other))
        return first

    return of


def median(a: Array, b: Array, c: Array) -> Array:
    """If one is NaN, give the least of the others."""
    middle = np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c))
    return np.where((a != a) | (b != b) | (c != c), np.fmin(np.fmin(a, b), c), middle)


def in_classes(x: Array, classes: Array) -> Array:
    """The bits stand for signalling and quiet NaN, then -inf, -normal, -subnormal, -0, and back up to inf."""
    info, size = np.finfo(x.dtype), np.abs(x)
    rank = (size > 0).astype(np.uint32) + (size >= info.smallest_normal) + np.isinf(x)
    is_quiet = unsigned(x) >> info.nmant - 1 & 1
    place = np.where(np.isnan(x), is_quiet, np.where(np.signbit(x), 5 - rank, 6 + rank))
    return classes >> place & 1 == 1  # type: ignore[no-any-return]


def toward_zero(x: Array) -> Array:
    """Round an f32 to an f16."""
    nearest = x.astype(np.float16)
    return np.where(np.abs(nearest) > np.abs(x), np.nextafter(nearest, np.float16(0)), nearest)


def pack(low: Array, high: Array) -> Array:
    """Join two values of 16 bits."""
    return unsigned(high).astype(np.uint32) << 16 | unsigned(low)  # type: ignore[no-any-return]


def split(x: Array, dtype: Any) -> Array:
    """Cut words into narrower values, along a new last axis."""
    parts: Array = np.ascontiguousarray(x)[..., None].view(dtype)
    return parts
