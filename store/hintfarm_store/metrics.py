"""Parses the farm's metrics. They are kept in Redis, so any gateway exports them and workers need no port."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# The upper bounds of every histogram's buckets, in seconds.
BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)


@dataclass(frozen=True)
class Histogram:
    # Cumulative, from the smallest bound to "+Inf", as Prometheus wants them.
    buckets: Sequence[tuple[str, float]]
    sum: float


@dataclass(frozen=True)
class Metrics:
    """Totals over the whole farm since its Redis was empty. Every gateway reads the same values."""

    # By kind of step: `compile` is a whole target, `kernel` one of its kernels.
    hits: Mapping[str, float]
    misses: Mapping[str, float]
    # What the hits had cost to compile.
    saved_seconds: Mapping[str, float]
    steps_run: Mapping[str, float]
    step_seconds: Mapping[str, Histogram]
    # By the stage's name in reports.
    stage_seconds: Mapping[str, float]
    # By `interactive` or `batch`.
    queue_wait_seconds: Mapping[str, Histogram]
    # Targets that failed, by kind: `parse`, `crash`, `worker_lost` and so on.
    failures: Mapping[str, float]
    # By `accepted`, `joined`, `refused`, `cancelled`, `requeued` (its lease ran out), `released` (its worker
    # was unfit), `redone` (restarted after an eviction or an upgrade) and `fenced` (committed too late).
    jobs: Mapping[str, float]


def observe(counts: defaultdict[str, float], histogram: str, seconds: float) -> None:
    counts[f"{histogram}|{next((bound for bound in BUCKETS if seconds <= bound), '+Inf')}"] += 1
    counts[f"{histogram}|sum"] += seconds


def parse_metrics(counters: Mapping[bytes, bytes]) -> Metrics:
    """Parse the `counters` hash, whose fields are `name|label` or `name|label|bucket`."""
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for field, value in counters.items():
        name, _, label = field.decode().partition("|")
        table[name][label] = float(value)
    step_seconds = _histograms(table["step_seconds"])
    return Metrics(
        hits=table["hits"],
        misses=table["misses"],
        saved_seconds=table["saved_seconds"],
        steps_run={kind: histogram.buckets[-1][1] for kind, histogram in step_seconds.items()},
        step_seconds=step_seconds,
        stage_seconds=table["stage_seconds"],
        queue_wait_seconds=_histograms(table["queue_wait_seconds"]),
        failures=table["failures"],
        jobs=table["jobs"],
    )


def _histograms(fields: Mapping[str, float]) -> dict[str, Histogram]:
    histograms = {}
    for label in {field.partition("|")[0] for field in fields}:
        total, buckets = 0.0, []
        for bound in (*map(str, BUCKETS), "+Inf"):
            total += fields.get(f"{label}|{bound}", 0)
            buckets.append((bound, total))
        histograms[label] = Histogram(buckets, fields.get(f"{label}|sum", 0))
    return histograms
