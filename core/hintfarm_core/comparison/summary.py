"""Computes statistics over the pairs of one arm."""

import math
import statistics
from array import array
from collections.abc import Sequence

from hintfarm_core.comparison.metrics import better, metric_order
from hintfarm_core.v1.compare_pb2 import (
    ArmSummary,
    Distribution,
    KernelPair,
    MetricChange,
    MetricSummary,
    Outlier,
)

OUTLIERS = 5


def distribution(numbers: Sequence[float]) -> Distribution:
    several = len(numbers) > 1
    lower, median, upper = statistics.quantiles(numbers, method="inclusive") if several else [numbers[0]] * 3
    return Distribution(
        count=len(numbers),
        mean=statistics.fmean(numbers),
        deviation=statistics.stdev(numbers) if several else 0,
        min=min(numbers),
        lower_quartile=lower,
        median=median,
        upper_quartile=upper,
        max=max(numbers),
    )


class ArmStatistics:
    """Accumulates an arm's pairs in any order. For each pair and metric it keeps only two numbers."""

    def __init__(self, arm: int) -> None:
        self._counts = ArmSummary(arm=arm)
        self._metrics: dict[str, _MetricStatistics] = {}

    def add(self, pair: KernelPair) -> None:
        counts = self._counts
        if not pair.pairing:
            counts.only_in_baseline += pair.HasField("baseline")
            counts.only_in_arm += pair.HasField("kernel")
            return
        counts.pairs += 1
        counts.equal_binaries += pair.binaries_equal
        counts.small += pair.small
        for change in pair.changes:
            if change.HasField("delta") and not pair.small:
                if change.metric not in self._metrics:
                    self._metrics[change.metric] = _MetricStatistics(change.metric)
                self._metrics[change.metric].add(pair, change)

    def summary(self) -> ArmSummary:
        summary = ArmSummary(
            metrics=[self._metrics[name].summary() for name in sorted(self._metrics, key=metric_order)]
        )
        summary.MergeFrom(self._counts)
        return summary


class _MetricStatistics:
    def __init__(self, metric: str) -> None:
        self._metric = metric
        self._before, self._after = array("d"), array("d")
        self._wins: list[Outlier] = []
        self._losses: list[Outlier] = []

    def add(self, pair: KernelPair, change: MetricChange) -> None:
        self._before.append(change.baseline)
        self._after.append(change.value)
        if gain := change.delta * better(self._metric):
            outliers = self._wins if gain > 0 else self._losses
            outliers.append(Outlier(source=pair.source, kernel=pair.baseline.name, change=change))
            outliers.sort(key=_largest_first)
            del outliers[OUTLIERS:]

    def summary(self) -> MetricSummary:
        pairs = list(zip(self._before, self._after, strict=True))
        ratios = [new / old if old else 1 for old, new in pairs if old or not new]
        logs = [math.log(ratio) for ratio in ratios if ratio]
        return MetricSummary(
            metric=self._metric,
            lower=sum(new < old for old, new in pairs),
            same=sum(new == old for old, new in pairs),
            higher=sum(new > old for old, new in pairs),
            baseline_total=math.fsum(self._before),
            total=math.fsum(self._after),
            percent=distribution([100 * ratio - 100 for ratio in ratios]) if ratios else None,
            geomean_percent=100 * math.expm1(statistics.fmean(logs)) if logs else None,
            from_zero=len(pairs) - len(ratios),
            to_zero=len(ratios) - len(logs),
            wins=self._wins,
            losses=self._losses,
        )


def _largest_first(outlier: Outlier) -> tuple[float, float, int, str]:
    change = outlier.change
    size = abs(change.percent) if change.HasField("percent") else math.inf
    return -size, -abs(change.delta), outlier.source, outlier.kernel
