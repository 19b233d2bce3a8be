"""Checks that one source's arms agree, and then times them in turn, or counts their work on the emulator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hintfarm_core.comparison.summary import distribution
from hintfarm_core.hintable_inputs import Promises
from hintfarm_core.v1 import compare_pb2
from hintfarm_core.v1.compare_pb2 import MeasuredRun
from hintfarm_core.v1.report_pb2 import Function, Report
from hintfarm_runtime import inputs
from hintfarm_runtime.agreement import TRIVIAL, agreement, all_trivial
from hintfarm_runtime.devices import find_device
from hintfarm_runtime.element_types import Value
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError, describe_error
from hintfarm_runtime.program import Call, Program
from hintfarm_runtime.settings import Module, RunSettings
from hintfarm_runtime.sizes import padded, typical_sizes
from hintfarm_runtime.timing import interleaved, time_ratio
from hintfarm_runtime.weights import MADE_UP, Weights

_Arms = dict[int, tuple[Program, MeasuredRun]]


def main(modules: Sequence[Module], settings: RunSettings) -> list[bytes]:
    """Return a serialised MeasuredRun for each function and arm."""
    reports = [Report.FromString(module.report) for module in modules]
    loaded = [MeasuredRun(arm=arm) for arm in range(len(reports))]
    programs = _load(modules, settings, reports, loaded)
    # A PyTorch export has each function twice, and the second takes fences.
    signatures = [{f.name: f for f in each.functions if not f.name.endswith("$async")} for each in reports]
    names = dict.fromkeys(name for each in signatures for name in each if settings.function in ("", name))
    runs = []
    for name in [each for each in names if all(each in signatures[arm] for arm in programs)] or [""]:
        rows = [MeasuredRun(function=name) for _ in loaded]
        for row, start in zip(rows, loaded, strict=True):
            row.MergeFrom(start)
        arms = {arm: (program, rows[arm]) for arm, program in programs.items()}
        with _recording_errors(*(run for _, run in arms.values())):
            if not name:
                raise NotRunError("the module has no public function" + " in common" * bool(names))
            functions = {arm: signatures[arm][name] for arm in arms}
            _measure_function(settings, name, _arguments(settings, functions, reports), arms)
        runs += rows
    return [run.SerializeToString() for run in runs]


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
    all_weights: dict[bytes, Weights] = {}
    programs = {}
    for module, report, run in zip(modules, reports, runs, strict=True):
        with _recording_errors(run):
            if not module.data:
                reason = "a dispatch has no module to run" if report.target else "it did not compile"
                raise NotRunError(reason)
            device = find_device(report, settings.device)
            needed = b"".join(each.SerializeToString() for each in report.parameters)
            if needed not in all_weights:
                all_weights[needed] = Weights(report.parameters, settings.parameters)
            weights = all_weights[needed]
            programs[run.arm] = Program(module.data, device, weights)
            run.device = device.name
            if weights.made_up:
                run.notes.append(MADE_UP)
    return programs


def _arguments(
    settings: RunSettings, functions: dict[int, Function], reports: Sequence[Report]
) -> dict[int, list[Value]]:
    """Make each arm's arguments. Arms with equal signatures and sizes share them."""
    made: dict[str, list[Value]] = {}
    arguments = {}
    for arm, function in functions.items():
        sizes = typical_sizes(function, Promises([] if settings.pads else reports, settings.at))
        if settings.pads:
            sizes = padded(sizes, Promises([reports[arm]]))
        if (key := f"{function.arguments} {sizes}") not in made:
            made[key] = inputs.make_arguments(function, sizes)
        arguments[arm] = made[key]
    return arguments


def _measure_function(
    settings: RunSettings, name: str, arguments: dict[int, list[Value]], arms: _Arms
) -> None:
    calls: dict[int, Call] = {}
    expected: list[Value] = []
    reference: int | None = None
    for arm, (program, run) in arms.items():
        run.inputs.extend(inputs.describe(arguments[arm]))
        with _recording_errors(run):
            call = program.bind(name, *arguments[arm])
            program.device.take_kernel_counts()
            results = call.results()
            if reference is None:
                reference, expected = arm, results
            run.reference_arm = reference
            run.max_difference, fault, _ = agreement(expected, results, settings.tolerance)
            is_padded = settings.pads and run.inputs != arms[reference][1].inputs
            if fault and not (settings.may_differ or is_padded):
                run.outcome, run.reason = compare_pb2.RUN_OUTCOME_DISAGREES, fault
                continue
            run.results_differ = bool(fault)
            if all_trivial(expected):
                run.notes.append(TRIVIAL)
            if program.device.emulator:
                run.outcome = compare_pb2.RUN_OUTCOME_COUNTED
                for fields in program.device.take_kernel_counts():
                    run.kernels.add(**fields)
            else:
                calls[arm] = call
    with _recording_errors(*(arms[arm][1] for arm in calls)):
        times = interleaved(calls, settings.rounds)
        for arm, seconds in times.items():
            _record(arms[arm][1], seconds, times)


def _record(run: MeasuredRun, seconds: list[float], times: dict[int, list[float]]) -> None:
    run.outcome = compare_pb2.RUN_OUTCOME_TIMED
    run.seconds.CopyFrom(distribution(seconds))
    if run.arm != (first := next(iter(times))):
        run.ratio.CopyFrom(time_ratio(times[first], seconds))
