"""Runs the kernel step: tries the fast paths, IREE's own configuration and the fallbacks, and keeps the best.

A kernel is never made worse. An attempt that fails, crashes, or spills more than IREE's kernel is rejected,
and the report says why.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial

from hintfarm_core.targets import parse_target
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_CRASH, Failure, TargetResult
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_pipelines.errors import StepError, first_error
from hintfarm_pipelines.iree.driver import Driver
from hintfarm_pipelines.iree.executable import Executable
from hintfarm_pipelines.iree.flags import process_flags, reproducer, tuning_spec_flag
from hintfarm_pipelines.isolation import run_isolated, run_unprotected
from hintfarm_pipelines.kernel import causes, emit, fallbacks, fast_paths, stages
from hintfarm_pipelines.kernel.build import Attempt, Build
from hintfarm_pipelines.kernel.registers import spills
from hintfarm_pipelines.workspace import DISPATCH, Workspace

_IREE, _SOURCE = "IREE", "the source"


def compile_kernel(step: Step, workspace: Workspace) -> TargetResult:
    """Compile a module that holds one executable, whose one variant is for the step's target."""
    # The first attempt uses up its copy of the dispatch. Most kernels need no other.
    spare = cache(partial(_read, step, workspace))
    first = _read(step, workspace)
    tried = _try_in_turn(_results(first, spare))
    if not all(each.HasField("failure") for each in tried.values()):
        return _best(tried, first)
    source, failure = spare(), tried[_IREE].failure
    if not _stock_fails_alike(source, workspace.read(step.inputs[DISPATCH]), failure):
        workspace.reproduce = ""
    if failure.kind == FAILURE_KIND_CRASH:
        # Only the worker can tell a crash from a limit, so this time it takes the whole step down.
        workspace.earlier_diagnostics = ()
        return stages.compile_build(source)
    error = StepError(failure.kind, failure.message, failure.diagnostics)
    if fast_paths.FAST_PATHS in tried:
        error.failure.message += (
            f". The fast paths failed too: {tried[fast_paths.FAST_PATHS].failure.message}"
        )
    elif cause := causes.find(failure.message, source.target):
        error.failure.message += f". {cause}"
    error.failure.reproduce = workspace.reproduce
    raise error


def _read(step: Step, workspace: Workspace) -> Build:
    target, options = parse_target(step.target), step.options
    flags = process_flags(step)
    if options.HasField("tuning_spec"):
        flags.append(tuning_spec_flag(workspace.path(options.tuning_spec.digest)))
    workspace.reproduce = reproducer(step, "DISPATCH.mlir", dispatch=True)
    workspace.stages.clear()
    workspace.note_diagnostics(())
    with workspace.stage("parse"):
        driver = Driver(flags, workspace.note_diagnostics, emit.output_flags(workspace, target, options))
        executable = Executable(driver.parse(workspace.read(step.inputs[DISPATCH])))
    build = Build(driver, target, options, workspace, executable)
    stages.read(build)
    return build


def _try_in_turn(results: Iterator[tuple[str, TargetResult]]) -> dict[str, TargetResult]:
    tried: dict[str, TargetResult] = {}
    for name, result in results:
        tried[name] = result
        if not result.HasField("failure") and (_IREE in tried or not _spills(result)):
            break
        if name == _IREE and not all(each.HasField("failure") for each in tried.values()):
            break
    return tried


def _best(tried: dict[str, TargetResult], build: Build) -> TargetResult:
    """Only the link knows the names of a tuning spec's rules, and puts them in place of `the source`."""
    compiled = [name for name, result in tried.items() if not result.HasField("failure")]
    chosen = min(compiled, key=lambda name: _spills(tried[name]))
    best = tried.pop(chosen)
    for kernel in best.report.kernels:
        kernel.configuration = (
            _SOURCE if chosen == _IREE and kernel.name in build.configured_by_caller else chosen
        )
        fallbacks.warn_of_cost(kernel, build.options.pipeline)
        for name, other in tried.items():
            lost = f"it spills {_spills(other)} registers, and the chosen one {_spills(best)}"
            kernel.rejected.add(name=name, reason=other.failure.message or lost)
    return best


def _results(first: Build, spare: Callable[[], Build]) -> Iterator[tuple[str, TargetResult]]:
    """Compile the dispatch in one way after another, for as long as the caller asks."""
    workspace = first.workspace
    with first.driver.context:
        ways = {attempt.name: partial(_try, attempt) for attempt in fast_paths.attempts(first)}
    for place, (name, way) in enumerate((ways | {_IREE: partial(stages.compile_build)}).items()):
        run, build = (run_isolated, spare()) if place else (run_unprotected, first)
        result = run(partial(way, build), workspace)
        yield name, result
    source = spare()
    workspace.earlier_diagnostics = result.failure.diagnostics
    with source.driver.context:
        last = list(fallbacks.attempts(source, result.failure))
    for attempt in last:
        yield attempt.name, run_isolated(partial(_try, attempt, source), workspace)


def _try(attempt: Attempt, build: Build) -> TargetResult:
    # If a limit stops the step here, `iree-compile` would not show why.
    build.workspace.reproduce = ""
    with build.workspace.stage("prepare"), build.driver.context:
        attempt.prepare(build)
    return stages.compile_build(build)


def _stock_fails_alike(source: Build, dispatch: bytes, failure: Failure) -> bool:
    """Do what the command to reproduce does. A refusal by the farm's own checks has no diagnostics."""
    if failure.kind != FAILURE_KIND_CRASH and not failure.diagnostics:
        return False

    def compile_whole() -> TargetResult:
        with source.workspace.stage("reproduce"):
            source.driver.run_executable_pipeline(source.driver.parse(dispatch))
        return TargetResult()

    stock = run_isolated(compile_whole, source.workspace).failure
    return stock.kind == failure.kind and first_error(stock.diagnostics) == first_error(failure.diagnostics)


def _spills(result: TargetResult) -> int:
    return sum(map(spills, result.report.kernels))
