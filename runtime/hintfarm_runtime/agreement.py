"""Decides whether two arms agree, and whether one is faster."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from hintfarm_core.v1.compare_pb2 import TimeRatio
from hintfarm_runtime.inputs import Array


class Agreement(NamedTuple):
    max_difference: float
    # Empty when they agree.
    fault: str = ""


def agreement(expected: Sequence[Array], found: Sequence[Array], tolerance: float | None) -> Agreement:
    kinds = [[(str(array.dtype), array.shape) for array in results] for results in (expected, found)]
    if kinds[0] != kinds[1]:
        return Agreement(0, f"it returns {kinds[1]} and the reference {kinds[0]}")
    largest = 0.0
    for place, (want, got) in enumerate(zip(expected, found, strict=True)):
        wide_want, wide_got = (
            array.astype(np.result_type(np.float64, _native(array))) for array in (want, got)
        )
        finite = np.isfinite(wide_want) & np.isfinite(wide_got)
        largest = max(largest, float(np.abs(wide_want[finite] - wide_got[finite]).max(initial=0)))
        wrong = (
            np.asarray(want != got)
            if want.dtype.kind in "biu"
            else _mismatches(wide_want, wide_got, want, tolerance)
        )
        if wrong.any():
            first = tuple(map(int, np.argwhere(wrong)[0]))
            return Agreement(
                largest,
                f"result {place} differs in {wrong.sum():,} of {wrong.size:,} values; at {list(first)} "
                f"it has {wide_got[first]:.6g}, and the reference {wide_want[first]:.6g}",
            )
    return Agreement(largest)


def _native(array: Array) -> type:
    return np.complex64 if array.dtype.kind == "c" else np.float32


def _mismatches(want: Array, got: Array, original: Array, tolerance: float | None) -> Array:
    """Mark the values that differ. By default half of the digits may, as the order of a sum costs some."""
    epsilon = ml_dtypes.finfo(original.dtype).eps  # type: ignore[no-untyped-call]
    allowed = math.sqrt(epsilon) if tolerance is None else tolerance
    sizes = np.abs(want[np.isfinite(want) & (want != 0)])
    # A sum that cancels to nearly 0 has the error of its terms. The median, unlike the mean, is not
    # raised by a few huge values such as an attention mask's.
    typical = float(np.median(sizes)) if sizes.size else 0
    return np.asarray(~np.isclose(got, want, rtol=allowed, atol=allowed * typical, equal_nan=True))


def all_trivial(results: Sequence[Array]) -> bool:
    """Say whether every value is 0, NaN or infinite, which a wrong kernel is likely to give too."""
    return not any((np.isfinite(array) & (array != 0)).any() for array in results)


def time_ratio(reference: Sequence[float], times: Sequence[float]) -> TimeRatio:
    """Give the median ratio with the sign test's interval, which assumes no distribution of times."""
    ratios = sorted(time / base for base, time in zip(reference, times, strict=True))
    count, outside = len(ratios), 0
    while 40 * sum(math.comb(count, below) for below in range(outside + 2)) <= 2**count:
        outside += 1
    low, high = ratios[outside], ratios[-1 - outside]
    return TimeRatio(median=statistics.median(ratios), low=low, high=high, inside_noise=low <= 1 <= high)
