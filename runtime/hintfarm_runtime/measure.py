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
from hintfarm_runtime import inputs
from hintfarm_runtime.agreement import agreement, all_trivial, time_ratio
from hintfarm_runtime.devices import Devices, NotRunError
from hintfarm_runtime.program import RUNTIME_ERRORS, Program, Weights, describe_error, to_host
from hintfarm_runtime.settings import Module, RunSettings

# A shorter sample would time the clock and the scheduler.
_SAMPLE_SECONDS = 0.02
_Arms = dict[int, tuple[Program, MeasuredRun]]


def measure(modules: Sequence[Module], settings: RunSettings) -> list[MeasuredRun]:
    reports = [Report.FromString(module.report) for module in modules]
    loaded = [MeasuredRun(arm=arm) for arm in range(len(reports))]
    programs = _load(modules, settings, reports, loaded)
    # A PyTorch export has each function twice, and the second takes fences.
    functions = {f.name: f for report in reports for f in report.functions if not f.name.endswith("$async")}
    runs = []
    for function in list(functions.values()) or [Function()]:
        rows = [MeasuredRun(function=function.name) for _ in loaded]
        for row, start in zip(rows, loaded, strict=True):
            row.MergeFrom(start)
        arms = {arm: (program, rows[arm]) for arm, program in programs.items()}
        _measure_function(settings, function, Promises(reports, settings.at), arms)
        runs += rows
    return runs


@contextmanager
def _recording_errors(*runs: MeasuredRun) -> Iterator[None]:
    """Record an error as these runs' outcome."""
    try:
        yield
    except (NotRunError, *RUNTIME_ERRORS) as error:
        for run in runs:
            run.reason = describe_error(error)
            failed = not isinstance(error, NotRunError)
            run.outcome = compare_pb2.RUN_OUTCOME_FAILED if failed else compare_pb2.RUN_OUTCOME_NOT_RUN


def _load(
    modules: Sequence[Module], settings: RunSettings, reports: Sequence[Report], runs: Sequence[MeasuredRun]
) -> dict[int, Program]:
    devices, weights, programs = Devices(settings.device), None, {}
    for module, report, run in zip(modules, reports, runs, strict=True):
        with _recording_errors(run):
            if not module.data:
                reason = "a dispatch has no module to run" if report.target else "it did not compile"
                raise NotRunError(reason)
            device = devices.matching(report)
            weights = weights or Weights(settings.parameters, reports)
            programs[run.arm] = Program(module.data, device, weights)
            run.device = device.name
            if weights.made_up:
                run.notes.append("The weights are made up; --parameters gives real ones.")
    return programs


def _measure_function(settings: RunSettings, function: Function, promises: Promises, arms: _Arms) -> None:
    with _recording_errors(*(run for _, run in arms.values())):
        if not function.name:
            raise NotRunError("the module has no public function")
        arguments = inputs.make_arguments(function, promises) if arms else []
        calls: dict[int, Callable[[], Any]] = {}
        expected: list[inputs.Array] = []
        for arm, (program, run) in arms.items():
            run.inputs.extend(inputs.describe(function, arguments))
            with _recording_errors(run):
                call = program.bind(function.name, arguments)
                results = to_host(program.device.handle, call())
                expected = expected if calls else results
                run.reference_arm = next(iter(calls), arm)
                run.max_difference, run.reason = agreement(expected, results, settings.tolerance)
                if run.reason:
                    run.outcome = compare_pb2.RUN_OUTCOME_DISAGREES
                    continue
                if all_trivial(expected):
                    run.notes.append("No result is a finite number other than 0, so agreement says little.")
                calls[arm] = call
        with _recording_errors(*(arms[arm][1] for arm in calls)):
            times = _interleaved(calls, settings.rounds)
            for arm, seconds in times.items():
                _record(arms[arm][1], seconds, times)


def _record(run: MeasuredRun, seconds: list[float], times: dict[int, list[float]]) -> None:
    run.outcome = compare_pb2.RUN_OUTCOME_TIMED
    run.seconds.CopyFrom(distribution(seconds))
    if run.arm != run.reference_arm:
        run.ratio.CopyFrom(time_ratio(times[run.reference_arm], seconds))


def _interleaved(calls: dict[int, Callable[[], Any]], rounds: int) -> dict[int, list[float]]:
    """Time the arms in another order each round, so that drift and warm caches favour none."""
    fastest = min((_seconds(call, 1) for call in calls.values()), default=1)
    repeats = max(1, round(_SAMPLE_SECONDS / fastest))
    times: dict[int, list[float]] = {arm: [] for arm in calls}
    order = random.Random(0)
    for _ in range(rounds):
        for arm in order.sample(list(calls), len(calls)):
            times[arm].append(_seconds(calls[arm], repeats))
    return times


def _seconds(call: Callable[[], Any], repeats: int) -> float:
    """Time a call, which returns only when the device has finished."""
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats
