"""Checks that one source's arms agree, and then times them in turn."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hintfarm_core.comparison.summary import distribution
from hintfarm_core.hintable_inputs import Promises
from hintfarm_core.v1 import compare_pb2
from hintfarm_core.v1.compare_pb2 import MeasuredRun
from hintfarm_core.v1.report_pb2 import Function, Report
from hintfarm_runtime import inputs, judge
from hintfarm_runtime.devices import Devices, NotRunError
from hintfarm_runtime.job import Job
from hintfarm_runtime.program import RUNTIME_ERRORS, Program, Weights, cause, on_host

# A shorter sample would time the clock and the scheduler.
_SAMPLE_SECONDS = 0.02


def measure(job: Job) -> list[MeasuredRun]:
    reports = [Report.FromString(module.report) for module in job.modules]
    loaded = [MeasuredRun(arm=arm) for arm in range(len(reports))]
    programs, made_up = _load(job, reports, loaded)
    # A PyTorch export has each function twice, and the second takes fences.
    functions = {f.name: f for report in reports for f in report.functions if not f.name.endswith("$async")}
    runs = []
    for function in list(functions.values()) or [Function()]:
        rows = [MeasuredRun(function=function.name) for _ in loaded]
        for row, start in zip(rows, loaded, strict=True):
            row.MergeFrom(start)
            if made_up and row.device:
                row.notes.append("The weights are made up; --parameters gives real ones.")
        _measure_function(
            job, function, Promises(reports, job.settings.at), {a: (p, rows[a]) for a, p in programs.items()}
        )
        runs += rows
    return runs


@contextmanager
def _ending(*runs: MeasuredRun) -> Iterator[None]:
    """Record an error as these runs' outcome."""
    try:
        yield
    except (NotRunError, *RUNTIME_ERRORS) as error:
        for run in runs:
            run.reason = cause(error)
            failed = not isinstance(error, NotRunError)
            run.outcome = compare_pb2.RUN_OUTCOME_FAILED if failed else compare_pb2.RUN_OUTCOME_NOT_RUN


def _load(
    job: Job, reports: Sequence[Report], runs: Sequence[MeasuredRun]
) -> tuple[dict[int, Program], bool]:
    devices, weights, programs = Devices(job.settings.device), None, {}
    for module, report, run in zip(job.modules, reports, runs, strict=True):
        with _ending(run):
            if not module.data:
                raise NotRunError(
                    "a dispatch has no module to run" if report.target else "it did not compile"
                )
            device = devices.matching(report)
            weights = weights or Weights(job.settings.parameters, reports)
            programs[run.arm] = Program(module.data, device, weights)
            run.device = device.name
    return programs, bool(weights and weights.made_up)


def _measure_function(
    job: Job, function: Function, promises: Promises, arms: dict[int, tuple[Program, MeasuredRun]]
) -> None:
    with _ending(*(run for _, run in arms.values())):
        if not function.name:
            raise NotRunError("the module has no public function")
        arguments = inputs.make_arguments(function, promises) if arms else []
        calls: dict[int, Callable[[], Any]] = {}
        expected: list[inputs.Array] = []
        for arm, (program, run) in arms.items():
            run.inputs.extend(inputs.describe(function, arguments))
            with _ending(run):
                call = program.bound(function.name, arguments)
                results = on_host(program.device.handle, call())
                expected = expected if calls else results
                run.reference_arm = next(iter(calls), arm)
                _check(run, expected, results, job.settings.tolerance)
                if not run.outcome:
                    calls[arm] = call
        with _ending(*(arms[arm][1] for arm in calls)):
            times = _interleaved(calls, job.settings.rounds)
            for arm, seconds in times.items():
                _record(arms[arm][1], seconds, times)


def _check(
    run: MeasuredRun, expected: list[inputs.Array], results: list[inputs.Array], tolerance: float | None
) -> None:
    run.max_difference, run.reason = judge.agreement(expected, results, tolerance)
    if run.reason:
        run.outcome = compare_pb2.RUN_OUTCOME_DISAGREES
    elif judge.says_little(expected):
        run.notes.append("No result is a finite number other than 0, so agreement says little.")


def _record(run: MeasuredRun, seconds: list[float], times: dict[int, list[float]]) -> None:
    run.outcome = compare_pb2.RUN_OUTCOME_TIMED
    run.seconds.CopyFrom(distribution(seconds))
    if run.arm != run.reference_arm:
        run.ratio.CopyFrom(judge.time_ratio(times[run.reference_arm], seconds))


def _interleaved(calls: dict[int, Callable[[], Any]], rounds: int) -> dict[int, list[float]]:
    """Each round takes the arms in another order, so that drift and warm caches favour none."""
    fastest = min((_seconds(call, 1) for call in calls.values()), default=1)
    repeats = max(1, round(_SAMPLE_SECONDS / fastest))
    times: dict[int, list[float]] = {arm: [] for arm in calls}
    order = random.Random(0)
    for _ in range(rounds):
        for arm in order.sample(list(calls), len(calls)):
            times[arm].append(_seconds(calls[arm], repeats))
    return times


def _seconds(call: Callable[[], Any], repeats: int) -> float:
    """A module's function returns only when the device has finished."""
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats
