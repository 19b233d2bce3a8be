"""Which kernel of one arm computes what a kernel of another does."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hintfarm.v1.compare_pb2 import (
    PAIRING_FINGERPRINT,
    PAIRING_NAME,
    PAIRING_ONLY_KERNEL,
    PAIRING_UNSPECIFIED,
    Pairing,
)
from hintfarm.v1.kernel_report_pb2 import KernelReport

Kernels = Sequence[KernelReport]


class Match(NamedTuple):
    baseline: KernelReport | None
    kernel: KernelReport | None
    pairing: Pairing.ValueType = PAIRING_UNSPECIFIED


def match_kernels(baseline: Kernels, arm: Kernels) -> list[Match]:
    """Give every kernel of both arms at least once, in the baseline's order.

    Each kernel chooses its likeliest counterpart, and every choice is a pair. So where one arm shares a
    kernel among dispatches that the other compiles apart, each of those pairs with the shared one.
    """
    found: dict[tuple[int, int], Pairing.ValueType] = {}
    for pairing, keys in _EVIDENCE:
        paired_left, paired_right = {left for left, _ in found}, {right for _, right in found}
        for left, right in _choices(baseline, arm, paired_left, keys):
            found.setdefault((left, right), pairing)
        for right, left in _choices(arm, baseline, paired_right, keys):
            found.setdefault((left, right), pairing)
    if not found and len(baseline) == len(arm) == 1:
        found[0, 0] = PAIRING_ONLY_KERNEL
    paired_left, paired_right = {left for left, _ in found}, {right for _, right in found}
    return [
        *(Match(baseline[left], arm[right], pairing) for (left, right), pairing in sorted(found.items())),
        *(Match(kernel, None) for place, kernel in enumerate(baseline) if place not in paired_left),
        *(Match(None, kernel) for place, kernel in enumerate(arm) if place not in paired_right),
    ]


_Keys = Callable[[KernelReport], Iterable[str]]
# Strongest first. Weaker evidence counts only for kernels that are still alone.
_EVIDENCE: tuple[tuple[Pairing.ValueType, _Keys], ...] = (
    (PAIRING_FINGERPRINT, lambda kernel: [kernel.fingerprint] if kernel.fingerprint else []),
    (PAIRING_NAME, lambda kernel: kernel.dispatches or [kernel.name]),
)


def _choices(choosers: Kernels, offered: Kernels, paired: set[int], keys: _Keys) -> list[tuple[int, int]]:
    by_key = defaultdict(list)
    for place, kernel in enumerate(offered):
        for key in keys(kernel):
            by_key[key].append(place)
    choices = []
    taken: set[int] = set()
    for place, kernel in enumerate(choosers):
        candidates = {other for key in keys(kernel) for other in by_key[key]}
        if candidates and place not in paired:
            *_, best = min(
                (*_distance(kernel, offered[other]), other in taken, other) for other in candidates
            )
            taken.add(best)
            choices.append((place, best))
    return choices


def _distance(kernel: KernelReport, other: KernelReport) -> tuple[int, bool]:
    return -len(set(kernel.dispatches).intersection(other.dispatches)), kernel.name != other.name
