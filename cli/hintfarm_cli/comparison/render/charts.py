"""Computes histograms of each metric's change, for the page's template to draw."""

import math
from collections import Counter
from typing import NamedTuple

from hintfarm_cli.comparison.render.arm_view import ArmView, tone
from hintfarm_cli.text import pluralize
from hintfarm_core.comparison import metrics
from hintfarm_core.comparison.formatting import number
from hintfarm_core.comparison.gates import find_change
from hintfarm_core.v1.compare_pb2 import MetricSummary

BINS_A_SIDE = 10
_CHARTED = ("vgprs", "occupancy", "instructions", "spills", "branches", "lds_bytes", "sgprs", "loops")


class Bar(NamedTuple):
    # From -BINS_A_SIDE to BINS_A_SIDE - 1. The bin covers `bin` to `bin + 1` steps.
    bin: int
    pairs: int
    tone: str
    label: str


class Chart(NamedTuple):
    title: str
    summary: MetricSummary
    # The percent change at either end of the axis.
    reach: int
    bars: list[Bar]
    # Some pairs lie past the right end, and are in the last bar.
    clipped: bool


def charts(arm: ArmView) -> list[Chart]:
    rows = {row.metric: row for row in arm.changed_metrics(with_mix=False)}
    return [_chart(arm, rows[name]) for name in _CHARTED if name in rows]


def _chart(arm: ArmView, row: MetricSummary) -> Chart:
    changes = [find_change(pair, row.metric) for pair in arm.pairs if not pair.small]
    # Unchanged pairs are pluralize beside the chart: their bar would flatten all others.
    moved = [c.percent if c.HasField("percent") else math.inf for c in changes if c is not None and c.delta]
    reach = next((reach for reach in (5, 10, 20, 50) if max(map(abs, moved)) <= reach), 100)
    step = reach / BINS_A_SIDE
    bins = Counter(min(math.floor(min(value, reach) / step), BINS_A_SIDE - 1) for value in moved)
    clipped = max(moved) > reach
    bars = []
    for bin_, pairs in sorted(bins.items()):
        end = "or more" if clipped and bin_ == BINS_A_SIDE - 1 else f"to {number((bin_ + 1) * step)}%"
        label = f"{pluralize(pairs, 'kernel')}: {number(bin_ * step)}% {end}"
        bars.append(Bar(bin_, pairs, tone(row.metric, bin_ + 0.5), label))
    return Chart(metrics.title(row.metric), row, reach, bars, clipped)
