"""Chooses one set of hints and preferences, by measuring what each adds.

It compiles up to two candidates: one with hints, and then one with preferences, which keeps the hints if
they have gained enough. A call that breaks a hint's divisor is measured with the padding that it would need.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from hintfarm._results import Result
from hintfarm_cli.comparison.advice import Advice
from hintfarm_cli.comparison.seen_shapes import Sizes
from hintfarm_cli.comparison.workload import Workload
from hintfarm_core.comparison.costs import call_cost
from hintfarm_core.hintable_inputs import Promises
from hintfarm_core.hints import Hint, parse_hint
from hintfarm_core.ranges import Interval
from hintfarm_core.targets import ROCDL, parse_target
from hintfarm_core.v1.compare_pb2 import RUN_OUTCOME_COUNTED, RUN_OUTCOME_TIMED, CallCost, MeasuredRun
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.job import RunSettings, run_source

# A smaller gain is worth neither a promise nor more kernels.
LEAST_GAIN = 0.03
# The matrix instructions of every target are at most this wide, for 16-bit types.
_TILE = 16
_ROUNDS = 10

# Compiles with additional hints and preferences.
Compile = Callable[[Sequence[str], Sequence[str]], Result]


class Measurement(NamedTuple):
    # The workload's cost over that of the baseline.
    ratio: float
    # For each of its samples.
    costs: list[CallCost]


class Recommendation(NamedTuple):
    hints: list[str]
    preferences: list[str]
    measured: Measurement | None
    # Why there is no measurement.
    obstacle: str = ""
    # The candidates that were measured, and gained too little.
    rejected: tuple["Recommendation", ...] = ()


class NotMeasuredError(Exception):
    pass


class Meter:
    """Measures results against the baseline."""

    def __init__(self, baseline: Result, workload: Workload, settings: RunSettings) -> None:
        self._baseline, self._workload, self._settings = baseline, workload, settings
        # The emulator's counts do not depend on the load, so it can run the baseline during the compiles.
        self._early: Future[dict[Sizes, MeasuredRun]] | None = None
        if parse_target(baseline.target).backend == ROCDL:
            pool = ThreadPoolExecutor(1)
            self._early = pool.submit(
                lambda: {each: self._run([baseline], each)[0] for each in workload.samples}
            )
            pool.shutdown(wait=False)

    def measure(self, result: Result) -> Measurement:
        costs = [self._cost(result, sizes) for sizes in self._workload.samples]
        before = [
            calls * cost.baseline for calls, cost in zip(self._workload.samples.values(), costs, strict=True)
        ]
        changes = [0 if cost.inside_noise else cost.percent / 100 for cost in costs]
        added = sum(each * change for each, change in zip(before, changes, strict=True))
        return Measurement(1 + added / (sum(before) or 1), costs)

    def _cost(self, result: Result, sizes: Sizes) -> CallCost:
        runs = self._run([result], sizes) if self._early else []
        if self._early and runs[0].outcome == RUN_OUTCOME_COUNTED:
            return call_cost(self._early.result()[sizes], runs[0])
        if self._early:
            self._early.result()
        return call_cost(*self._run([self._baseline, result], sizes))

    def _run(self, results: list[Result], sizes: Sizes) -> list[MeasuredRun]:
        at = [Hint(*input_, values=Interval(size, size)) for input_, size in sizes]
        runs = run_source(
            0,
            results,
            self._settings._replace(rounds=_ROUNDS, at=at, pads=True, function=sizes[0][0].function),
        )
        for run in runs:
            if run.outcome not in (RUN_OUTCOME_COUNTED, RUN_OUTCOME_TIMED):
                raise NotMeasuredError(run.reason)
        return runs


def recommend(
    hints: list[str], has_static_gain: bool, workload: Workload, compile_: Compile, meter: Meter | str
) -> Recommendation:
    """`meter` may be the reason why nothing can be measured. The choice then rests on the code alone."""
    try:
        if isinstance(meter, str):
            raise NotMeasuredError(meter)
        best = Recommendation([], [], Measurement(1, []))
        best = _better(best, hints, [], compile_, meter)
        return _better(best, best.hints, workload.preferences, compile_, meter)
    except NotMeasuredError as error:
        hints, preferences = hints if has_static_gain else [], workload.preferences if workload.seen else []
        if preferences and not compile_(hints, preferences).ok:
            preferences = []
        return Recommendation(hints, preferences, None, str(error))


def _better(
    best: Recommendation, hints: list[str], preferences: list[str], compile_: Compile, meter: Meter
) -> Recommendation:
    assert best.measured is not None
    if (hints, preferences) == best[:2] or not (result := compile_(hints, preferences)).ok:
        return best
    measured = meter.measure(result)
    has_gained = measured.ratio <= best.measured.ratio * (1 - LEAST_GAIN)
    tried = Recommendation(hints, preferences, measured)
    return (
        tried._replace(rejected=best.rejected)
        if has_gained
        else best._replace(rejected=(*best.rejected, tried))
    )


def candidate_hints(found: Sequence[Advice], workload: Workload, baseline: Report) -> list[str]:
    """Return the search's best hints that allow the workload's calls, or else hints that fit those calls."""
    calls = workload.seen or list(workload.samples)
    for advice in found:
        promises = Promises([], map(parse_hint, advice.hints))
        if all(size <= promises.at([input_]).max for sizes in calls for input_, size in sizes):
            return advice.hints
    known, hints = Promises([baseline]), []
    needs_tiles = any(
        each.code == "no-matrix-cores" for kernel in baseline.kernels for each in kernel.warnings
    )
    if not needs_tiles and len(calls) <= len(workload.preferences):
        # Every call has a preference, which leaves little for a promise to gain.
        return []
    for axis in sorted({input_.dimension or 0 for sizes in calls for input_, _ in sizes}):
        found_here = {each for sizes in calls for each in sizes if each[0].dimension == axis}
        values = [size for _, size in found_here]
        multiple = _TILE if needs_tiles and min(values) >= _TILE else math.gcd(_TILE, *values)
        # Only what a server has seen says anything about the largest size.
        bound = {"max": 2 ** max(max(values) - 1, multiple - 1).bit_length()} if workload.seen else {}
        promise = Interval(multiple=multiple, **bound)
        allowed = [known.at([input_]) for input_, _ in found_here]
        if all(each & promise for each in allowed) and any(
            each.intersect(promise) != each for each in allowed
        ):
            hints.append(str(Hint(dimension=axis, values=promise)))
    return hints
