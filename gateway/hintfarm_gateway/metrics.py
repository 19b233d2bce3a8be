"""Exports Prometheus metrics. The farm's counters are in Redis, and are read at each scrape."""

import asyncio
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import Counter, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from hintfarm_core.v1.compile_pb2 import FailureKind
from hintfarm_core.v1.status_pb2 import GetStatusResponse
from hintfarm_store.errors import StoreError
from hintfarm_store.metrics import Histogram, Metrics
from hintfarm_store.store import Store

REFUSALS = Counter("hintfarm_refusals", "Calls and batch entries that this gateway refused.", ["code"])
_SCRAPE_SECONDS = 3
# Exported as 0 until they happen: Prometheus sees no increase in a series that starts at 1.
_NO_FAILURES = {
    name.removeprefix("FAILURE_KIND_").lower(): 0 for name, number in FailureKind.items() if number
}
_NO_EVENTS = dict.fromkeys(
    ("accepted", "joined", "refused", "cancelled", "requeued", "released", "redone", "fenced"), 0
)


class FarmCollector(Collector):
    """Reads the metrics on the store's event loop, on behalf of the thread that is being scraped."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loop = asyncio.get_running_loop()

    def describe(self) -> Iterable[Metric]:
        # Without this, registering would call `collect` on the event loop, and deadlock.
        return ()

    def collect(self) -> Iterator[Metric]:
        reading = asyncio.run_coroutine_threadsafe(self._read(), self._loop)
        try:
            metrics = reading.result(_SCRAPE_SECONDS)
        except (StoreError, TimeoutError):
            reading.cancel()
            metrics = []
        yield GaugeMetricFamily("hintfarm_redis_up", "1 when this gateway reaches Redis.", bool(metrics))
        yield from metrics

    async def _read(self) -> list[Metric]:
        return [*_gauges(await self._store.status()), *_totals(await self._store.metrics())]


def _gauges(status: GetStatusResponse) -> Iterator[Metric]:
    depth = GaugeMetricFamily("hintfarm_queue_depth", "Jobs that wait.", labels=["compiler", "priority"])
    depths: Tally[tuple[str, str]] = Tally()
    for queue in status.queues:
        depths[queue.compiler_version, "interactive"] += queue.interactive
        depths[queue.compiler_version, "batch"] += queue.batch
    for labels, jobs in depths.items():
        depth.add_metric(labels, jobs)
    yield depth
    versions = {each.compiler_version for each in status.queues}
    versions |= {each.compiler.version for each in status.workers}
    workers = GaugeMetricFamily("hintfarm_workers", "Live workers.", labels=["compiler"])
    slots = GaugeMetricFamily("hintfarm_worker_slots", "Slots of live workers.", labels=["compiler"])
    running = GaugeMetricFamily("hintfarm_jobs_running", "Slots that are busy.", labels=["compiler"])
    for version in versions:
        group = [worker for worker in status.workers if worker.compiler.version == version]
        workers.add_metric([version], len(group))
        slots.add_metric([version], sum(worker.slots for worker in group))
        running.add_metric([version], sum(worker.running for worker in group))
    yield from (workers, slots, running)
    yield GaugeMetricFamily("hintfarm_cache_used_bytes", "The cache's memory.", status.cache.used_bytes)
    yield GaugeMetricFamily("hintfarm_cache_max_bytes", "Its limit, or 0.", status.cache.max_bytes)
    cache = status.cache
    yield GaugeMetricFamily("hintfarm_blob_store_bytes", "The blob store's size.", cache.blob_store_bytes)
    yield GaugeMetricFamily("hintfarm_blob_store_max_bytes", "Its limit.", cache.blob_store_max_bytes)
    unfit = sum(bool(worker.problem) for worker in status.workers)
    yield GaugeMetricFamily(
        "hintfarm_workers_unfit", "Workers that take no jobs, as with a full disk.", unfit
    )
    yield GaugeMetricFamily("hintfarm_warnings", "Warnings in `hintfarm status`.", len(status.warnings))


def _totals(metrics: Metrics) -> Iterator[Metric]:
    yield _counter("cache_hits", "Results found in the cache.", "kind", metrics.hits)
    yield _counter("cache_misses", "Results not found in the cache.", "kind", metrics.misses)
    yield _counter(
        "compile_seconds_saved", "What the hits had cost to compile.", "kind", metrics.saved_seconds
    )
    yield _counter("steps_run", "Steps that have ended.", "kind", metrics.steps_run)
    yield _counter("stage_seconds", "Time in each stage of the pipelines.", "stage", metrics.stage_seconds)
    yield _counter("failures", "Targets that failed.", "kind", {**_NO_FAILURES, **metrics.failures})
    yield _counter("job_events", "What happened to jobs.", "event", {**_NO_EVENTS, **metrics.jobs})
    yield _histogram("step_seconds", "The time of a step.", "kind", metrics.step_seconds)
    yield _histogram("queue_wait_seconds", "The wait for a worker.", "priority", metrics.queue_wait_seconds)


def _counter(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = CounterMetricFamily(f"hintfarm_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _histogram(name: str, text: str, label: str, values: Mapping[str, Histogram]) -> Metric:
    family = HistogramMetricFamily(f"hintfarm_{name}", text, labels=[label])
    for key, histogram in values.items():
        family.add_metric([key], histogram.buckets, histogram.sum)
    return family
