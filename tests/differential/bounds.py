"""Holds the reference's values: for each element, the least and the greatest result that is right.

An integer is an int64 with its type's sign extended, and is either exact or unknown. A float is a float64
interval, which each operation widens by the error that it may make. So a tolerance follows from the program
and its data, and where nothing rounds there is none.
"""

from functools import reduce
from itertools import product
from typing import NamedTuple

import ml_dtypes
import numpy as np

from hintfarm_runtime.element_types import element_type


class Type(NamedTuple):
    name: str
    bits: int

    def __str__(self):
        return self.name

    @property
    def is_float(self):
        return "f" in self.name

    @property
    def dtype(self):
        return element_type(self.name).dtype

    @property
    def limits(self):
        return ml_dtypes.finfo(self.dtype)

    @property
    def ulp(self):
        return float(self.limits.eps)


INTEGERS = I1, I4, I8, I16, I32, I64 = tuple(Type(f"i{bits}", bits) for bits in (1, 4, 8, 16, 32, 64))
FLOATS = F16, BF16, F32 = Type("f16", 16), Type("bf16", 16), Type("f32", 32)
INDEX = Type("index", 64)
_LEAST_NORMAL = 2.0**-126


class Bounds(NamedTuple):
    low: np.ndarray
    high: np.ndarray

    def map(self, function):
        """Rearrange the elements, or apply a function that never decreases."""
        return Bounds(function(self.low), function(self.high))

    @property
    def is_exact(self):
        return (self.low == self.high) | (self.low != self.low)

    @property
    def is_unknown(self):
        least, greatest = _everything(self.low)
        return (self.low == least) & (self.high == greatest)

    @property
    def magnitude(self):
        return np.maximum(abs(self.low), abs(self.high))

    @property
    def has_sign(self):
        """No backend promises the sign of a zero or a NaN."""
        return (self.low > 0) | (self.high < 0)

    def where(self, known):
        """Allow any result where `known` is false."""
        least, greatest = _everything(self.low)
        return Bounds(np.where(known, self.low, least), np.where(known, self.high, greatest))

    def widened(self, error):
        error = np.where(np.isfinite(error), error, 0)
        return Bounds(self.low - error, self.high + error)

    def admits(self, values):
        inside = (self.low <= values) & (values <= self.high)
        return inside | self.is_unknown | (self.low != self.low) & (values != values)


def _everything(like):
    return (-np.inf, np.inf) if like.dtype.kind == "f" else (-(2**63), 2**63 - 1)


def exact(values):
    values = np.asarray(values)
    return Bounds(values, values)


def widen(array, kind):
    """Give an argument's or a result's elements in the reference's form."""
    return array.astype(np.float64) if kind.is_float else wrap(array, kind)


def wrap(values, kind):
    spare = 64 - kind.bits
    return np.asarray(np.asarray(values).astype(np.int64) << spare >> spare)


def unsigned(values, kind):
    return np.asarray(values).astype(np.uint64) & np.uint64(2**kind.bits - 1)


def all_of(conditions):
    return reduce(np.logical_and, conditions)


def nearest(values, kind):
    """Round to a type in one step, with ties to even."""
    limits = kind.limits
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, limits.minexp) - limits.nmant)
    result = np.rint(values / step) * step
    return np.where(abs(result) > float(limits.max), np.copysign(np.inf, result), result)


def hull(*samples):
    """Enclose some results. Where only some are NaN, any result is right."""
    missing = [np.isnan(each) for each in samples]
    agreed = all_of(each == missing[0] for each in missing)
    return Bounds(reduce(np.minimum, samples), reduce(np.maximum, samples)).where(agreed)


def rounded(bounds, kind):
    """Allow for an arithmetic result's rounding, for its fusion with the next, and for a flush to zero."""
    low, high = bounds
    # A float64 may have lost the term that decides a tie.
    below, above = bounds.widened(bounds.magnitude * 2**-50).map(lambda each: nearest(each, kind))
    low, high = np.minimum(low, below), np.maximum(high, above)
    return flushed(Bounds(low, high))


def flushed(bounds):
    low, high = bounds
    low = np.where((low > 0) & (low < _LEAST_NORMAL), 0, low)
    return Bounds(low, np.where((high < 0) & (high > -_LEAST_NORMAL), 0, high))


def image(function, *operands):
    """Apply a function that is monotonic in each operand on either side of zero."""
    points = [
        [low] if low is high else [low, np.where((low < 0) & (high > 0), 0, low), high]
        for low, high in operands
    ]
    samples = [np.asarray(function(*corner), np.float64) for corner in product(*points)]
    return hull(*samples).where(all_of(~each.is_unknown for each in operands))


def summed(total, magnitudes, count, is_whole, kind):
    """Bound a sum of `count` terms that is made in any order, in `kind` or in a wider type.

    `total` bounds the true sum and `magnitudes` that of the terms' absolute values. Whole numbers sum exactly
    while every partial sum fits the significand.
    """
    growth = np.expm1((count + 1) * kind.ulp / 2)
    error = growth * magnitudes + (count + 1) * max(float(kind.limits.smallest_subnormal), _LEAST_NORMAL)
    error = np.where(is_whole & (magnitudes <= 2 / kind.ulp), 0, error)
    return total.widened(error).where(magnitudes + error < float(kind.limits.max))


def is_whole(bounds):
    return bool(np.all((bounds.low == bounds.high) & (bounds.low == np.rint(bounds.low))))
