"""Carries out a comparison: gets each side's results, runs them if asked, and applies the gates on cost."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

from hintfarm._results import Result
from hintfarm_cli.comparison import revisions
from hintfarm_cli.comparison.artifacts import assembly_listings, full_results
from hintfarm_cli.comparison.sources import Sources
from hintfarm_core.comparison.builder import Builder
from hintfarm_core.comparison.costs import call_costs, cost_violations
from hintfarm_core.comparison.gates import Gate
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compare_pb2 import CompareRequest, Comparison
from hintfarm_runtime.job import RunSettings, run_source

# A comparison, with its kernels' assembly by SHA-256.
Outcome = tuple[Comparison, dict[str, bytes]]


class Job(NamedTuple):
    # With its arms and gates, and no source yet.
    request: CompareRequest
    connect: revisions.Connect
    # None if nothing is to be run.
    settings: RunSettings | None
    cost_gates: Sequence[Gate]
    timeout: float | None
    with_listings: bool

    def compare_arms(self, sources: Sources) -> Outcome:
        request = self.request
        sources.add_to(request)
        request.timeout_seconds = self.timeout or request.timeout_seconds
        Builder(request)  # Refuses a wrong arm before a farm is started for it.
        client = self.connect()
        with _progress("compiling", len(request.sources)) as advance:
            comparison = client.compare(
                list(request.sources),
                list(request.arms),
                fail_on=request.fail_on,
                min_instructions=request.min_instructions,
                timeout=request.timeout_seconds,
                cache=not request.skip_cache,
                on_progress=advance,
            )
        for row in comparison.results:
            if row.HasField("failure") and (model := sources.models.get(sources.files[row.source])):
                model.name_operator(row.failure)

        def runs(settings: RunSettings) -> Iterator[tuple[int, Sequence[Result | None], RunSettings]]:
            for source, rows in itertools.groupby(comparison.results, lambda row: row.source):
                own = [("", sources.files[source])] * (sources.files[source] in sources.models)
                results = full_results(client, request, list(rows))
                yield source, results, settings._replace(parameters=settings.parameters or own)

        return self._finish(comparison, runs, client.download)

    def compare_revisions(self, paths: Sequence[Path], sources: Sequence[Sources]) -> Outcome:
        old, new = (
            revisions.read_built(path, self.connect)
            if revisions.is_built(path)
            else revisions.compile_revision(each, deepcopy(self.request), self.timeout, self.connect)
            for path, each in zip(paths, sources, strict=True)
        )
        pairs = revisions.pair_outputs(old, new)
        owners = {
            artifact.digest.sha256: (each.result, artifact.name)
            for each in (*old.values(), *new.values())
            for artifact in each.result.proto.artifacts
        }

        def read(digest: Digest) -> bytes:
            result, name = owners[digest.sha256]
            return result.artifacts[name]

        def runs(settings: RunSettings) -> Iterator[tuple[int, Sequence[Result | None], RunSettings]]:
            for source, (was, now) in enumerate(pairs.values()):
                if was and now and revisions.artifacts_of(was) != revisions.artifacts_of(now):
                    is_edit = revisions.is_edit(was, now)
                    yield source, [was.result, now.result], settings._replace(may_differ=is_edit)

        return self._finish(revisions.compare_outputs(paths, pairs, self.request), runs, read)

    def _finish(
        self,
        comparison: Comparison,
        runs: Callable[[RunSettings], Iterator[tuple[int, Sequence[Result | None], RunSettings]]],
        read: Callable[[Digest], bytes],
    ) -> Outcome:
        """Run one source at a time, so that no compile competes with a timed run for the CPU."""
        listings = assembly_listings(read, comparison) if self.with_listings else {}
        if self.settings:
            with _progress("running", len(comparison.sources)) as advance:
                for source, results, settings in runs(self.settings):
                    comparison.runs.extend(measured := run_source(source, results, settings))
                    pairs = [pair for pair in comparison.pairs if pair.source == source]
                    comparison.costs.extend(call_costs(measured, pairs))
                    advance(source + 1, len(comparison.sources))
        for gate in self.cost_gates:
            comparison.fail_on.append(gate.text)
            comparison.violations.extend(list(cost_violations(gate, comparison)))
        return comparison, listings


@contextmanager
def _progress(verb: str, total: int) -> Iterator[Callable[[int, int], object]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(verb, total=total)
        yield lambda done, _: progress.update(task, completed=done)
