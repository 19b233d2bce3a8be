"""Pairs each kernel of one arm with the kernel of another arm that computes the same thing."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from hintfarm_core.v1.compare_pb2 import (
    PAIRING_EDIT,
    PAIRING_FINGERPRINT,
    PAIRING_NAME,
    PAIRING_ONLY_KERNEL,
    PAIRING_SITE,
    PAIRING_UNSPECIFIED,
    Pairing,
)
from hintfarm_core.v1.kernel_report_pb2 import KernelReport

Kernels = Sequence[KernelReport]
_ByIndex = dict[int, KernelReport]


class Match(NamedTuple):
    baseline: KernelReport | None
    kernel: KernelReport | None
    pairing: Pairing.ValueType = PAIRING_UNSPECIFIED


def match_kernels(baseline: Kernels, arm: Kernels, is_edit: bool = False) -> list[Match]:
    """Return every kernel of both arms at least once, in the baseline's order.

    Each kernel chooses its likeliest counterpart, and every choice is a pair. So where one arm shares a
    kernel among dispatches that the other compiles separately, each of those pairs with the shared one.
    `is_edit` says that the sources may differ, which moves the numbers and the lines of their dispatches.
    """
    # As lists, in which each message keeps its identity.
    baseline, arm = list(baseline), list(arm)
    found: dict[tuple[int, int], Pairing.ValueType] = {}
    lefts, rights = dict(enumerate(baseline)), dict(enumerate(arm))
    for pairing, keys in _criteria_after_edit(baseline, arm, found) if is_edit else _CRITERIA:
        pairs = {
            *_choices(lefts, rights, arm, keys),
            *((left, right) for right, left in _choices(rights, lefts, baseline, keys)),
        }
        for left, right in pairs:
            found[left, right] = pairing
            lefts.pop(left, None)
            rights.pop(right, None)
    if not found and len(baseline) == len(arm) == 1:
        return [Match(baseline[0], arm[0], PAIRING_ONLY_KERNEL)]
    return [
        *(Match(baseline[left], arm[right], pairing) for (left, right), pairing in sorted(found.items())),
        *(Match(kernel, None) for kernel in lefts.values()),
        *(Match(None, kernel) for kernel in rights.values()),
    ]


_Keys = Callable[[KernelReport], Iterable[str]]
# Strongest first. A weaker criterion applies only to kernels that are still unpaired.
_CRITERIA: tuple[tuple[Pairing.ValueType, _Keys], ...] = (
    (PAIRING_FINGERPRINT, lambda kernel: [kernel.fingerprint] if kernel.fingerprint else []),
    (PAIRING_NAME, lambda kernel: kernel.dispatches or [kernel.name]),
    (PAIRING_SITE, lambda kernel: kernel.sites),
)


def _criteria_after_edit(
    baseline: Kernels, arm: Kernels, found: Collection[tuple[int, int]]
) -> Iterator[tuple[Pairing.ValueType, _Keys]]:
    """Yield the criteria. The later ones read `found`, which the caller has filled in by then."""
    yield _CRITERIA[0]
    # A kernel's place is the last paired kernel before it, by that one's index in the baseline.
    places = {}
    for kernels, paired in (
        (baseline, {old: old for old, _ in found}),
        (arm, {new: old for old, new in found}),
    ):
        place = -1
        for index, kernel in enumerate(kernels):
            places[id(kernel)] = place = paired.get(index, place)

    def stem(kernel: KernelReport) -> str:
        """Leave out the hash of the content, which leaves an operation with its shape and type."""
        return re.sub(r"_[0-9a-f]{10}(?=(_\d+)?$)", "", kernel.name)

    def operation(kernel: KernelReport) -> str:
        return re.split(r"_[\dD]", stem(kernel))[0]

    yield PAIRING_EDIT, lambda kernel: [f"{stem(kernel)} {places[id(kernel)]}"]
    yield PAIRING_EDIT, lambda kernel: [stem(kernel)]
    yield PAIRING_EDIT, lambda kernel: [f"{operation(kernel)} {places[id(kernel)]}"]


def _choices(choosers: _ByIndex, unpaired: _ByIndex, others: Kernels, keys: _Keys) -> list[tuple[int, int]]:
    by_key = defaultdict(list)
    for index, kernel in enumerate(others):
        for key in keys(kernel):
            by_key[key].append(index)
    choices = []
    taken: set[int] = set()
    for index, kernel in choosers.items():
        candidates = {other for key in keys(kernel) for other in by_key[key]}
        # A variant's kernel stands in for one that has its counterpart among the general kernels already.
        if not kernel.preferred_for:
            candidates &= unpaired.keys()
        if candidates:
            *_, best = min((*_distance(kernel, others[other]), other in taken, other) for other in candidates)
            taken.add(best)
            choices.append((index, best))
    return choices


def _distance(kernel: KernelReport, other: KernelReport) -> tuple[int, ...]:
    return (
        # The same bucket is nearest, and the general variant is next.
        set(kernel.preferred_for).isdisjoint(other.preferred_for) and bool(other.preferred_for),
        bool(kernel.preferred_for) and not other.preferred_for,
        -len(set(kernel.sites).intersection(other.sites)),
        -len(set(kernel.dispatches).intersection(other.dispatches)),
        kernel.name != other.name,
    )
