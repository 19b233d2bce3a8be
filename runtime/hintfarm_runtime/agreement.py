"""Decides whether results agree with a reference's, and finds the element that is furthest out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from hintfarm_runtime.element_types import Array, Value, element_type
from hintfarm_runtime.values import format_element, format_type

TRIVIAL = "No result is a finite number other than 0, so agreement says little."


class Element(NamedTuple):
    result: int
    position: tuple[int, ...]
    found: str
    expected: str


class Agreement(NamedTuple):
    # Between finite values.
    max_difference: float
    # Empty when they agree.
    fault: str = ""
    # The element that is furthest past its tolerance, if any is.
    worst: Element | None = None


def agreement(expected: Sequence[Value], found: Sequence[Value], tolerance: float | None = None) -> Agreement:
    """Compare results in the type of `found`. Integers must be equal, and so must NaNs and infinities."""
    wanted, gotten = [np.asarray(each) for each in expected], [np.asarray(each) for each in found]
    if list(map(_layout, wanted)) != list(map(_layout, gotten)):
        kinds = [", ".join(map(format_type, results)) or "nothing" for results in (gotten, wanted)]
        return Agreement(0, f"it returns {kinds[0]}, and the reference {kinds[1]}")
    largest, furthest, verdict = 0.0, 1.0, Agreement(0)
    for place, (want, got) in enumerate(zip(wanted, gotten, strict=True)):
        with np.errstate(all="ignore"):
            want = want.astype(got.dtype)
            distance, excess = _compare(want, got, tolerance)
        largest = max(largest, float(distance[np.isfinite(distance)].max(initial=0)))
        if excess.max(initial=0) > furthest:
            furthest, at = excess.max(), tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
            worst = Element(place, at, format_element(got[at]), format_element(want[at]))
            fault = (
                f"result {place} differs in {(excess > 1).sum():,} of {excess.size:,} values; at {list(at)} "
                f"it has {worst.found}, and the reference {worst.expected}"
            )
            verdict = Agreement(0, fault, worst)
    return verdict._replace(max_difference=largest)


def all_trivial(results: Sequence[Value]) -> bool:
    """Say whether every value is 0, NaN or infinite, which a wrong kernel is likely to give too."""
    return not any((np.isfinite(wide) & (wide != 0)).any() for wide in map(_wide, results))


def _layout(array: Array) -> tuple[object, ...]:
    return array.shape, element_type(array.dtype).is_integer, array.dtype.kind == "c"


def _wide(value: Value) -> Array:
    return np.asarray(value).astype(np.complex128 if np.iscomplexobj(value) else np.float64)


def _compare(want: Array, got: Array, tolerance: float | None) -> tuple[Array, Array]:
    """Return each element's distance, and that distance in tolerances: above 1 it is wrong."""
    wide_want, wide_got = _wide(want), _wide(got)
    distance = np.asarray(np.abs(wide_want - wide_got))
    if element_type(got.dtype).is_integer:
        # Large integers can differ and yet be one float.
        distance = np.where(want != got, np.maximum(distance, 1), 0)
        return distance, 2 * distance
    # By default half of the digits may differ, as the order of a sum costs some.
    epsilon = ml_dtypes.finfo(got.dtype).eps  # type: ignore[no-untyped-call]
    relative = math.sqrt(epsilon) if tolerance is None else tolerance
    sizes = np.abs(wide_want[np.isfinite(wide_want) & (wide_want != 0)])
    # A sum that cancels to nearly 0 has the error of its terms. The median, unlike the mean, is not
    # raised by a few huge values such as an attention mask's.
    typical = float(np.median(sizes)) if sizes.size else 0
    excess = np.nan_to_num(distance / (relative * (np.abs(wide_want) + typical)), nan=np.inf, posinf=np.inf)
    same = (wide_want == wide_got) | (np.isnan(wide_want) & np.isnan(wide_got))
    return distance, np.where(same, 0, excess)
