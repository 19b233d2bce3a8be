"""Times calls against each other."""

import math
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

from hintfarm_core.v1.compare_pb2 import TimeRatio

# A shorter sample would time the clock and the scheduler.
_SAMPLE_SECONDS = 0.02


def interleaved(calls: Mapping[int, Callable[[], object]], rounds: int) -> dict[int, list[float]]:
    """Time the calls in another order each round, so that drift and warm caches favour none."""
    fastest = min((seconds(call) for call in calls.values()), default=1)
    repeats = max(1, round(_SAMPLE_SECONDS / fastest))
    times: dict[int, list[float]] = {arm: [] for arm in calls}
    order = random.Random(0)
    for _ in range(rounds):
        for arm in order.sample(list(calls), len(calls)):
            times[arm].append(seconds(calls[arm], repeats))
    return times


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def time_ratio(reference: Sequence[float], times: Sequence[float]) -> TimeRatio:
    """Give the median ratio with the sign test's interval, which assumes no distribution of times."""
    ratios = sorted(time / base for base, time in zip(reference, times, strict=True))
    count, outside = len(ratios), 0
    while 40 * sum(math.comb(count, below) for below in range(outside + 2)) <= 2**count:
        outside += 1
    low, high = ratios[outside], ratios[-1 - outside]
    return TimeRatio(median=statistics.median(ratios), low=low, high=high, inside_noise=low <= 1 <= high)
