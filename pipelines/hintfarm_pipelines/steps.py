"""Says what each kind of step does, and which steps follow it.

COMPILE ─┬─ a small source or a dispatch ──────┬─ a KERNEL for each executable ── LINK
         └─ FRONT, shared by targets ── SPLIT ─┘
"""

from collections.abc import Callable, Mapping

from hintfarm_core.output_flags import PARAMETERS_FILE, last_phase
from hintfarm_core.request import SOURCE, step_inputs
from hintfarm_core.targets import parse_target
from hintfarm_core.v1 import report_pb2, step_pb2
from hintfarm_core.v1.blob_pb2 import ARTIFACT_KIND_PARAMETERS, Artifact, Digest
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.step_pb2 import Needs, Outcome, Plan, Step, Task
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.driver import Phase
from hintfarm_pipelines.iree.flags import reproducer
from hintfarm_pipelines.iree.weights import WEIGHT_FLAGS, restore_weights
from hintfarm_pipelines.kernel.attempts import compile_kernel
from hintfarm_pipelines.kernel.tuning import apply_tuning_spec
from hintfarm_pipelines.program import dumps, failures
from hintfarm_pipelines.program.assembly import assemble
from hintfarm_pipelines.program.call_sites import note_call_sites
from hintfarm_pipelines.program.front import stop_early
from hintfarm_pipelines.program.front_step import (
    HOST,
    PLAN,
    exported_parameters,
    open_driver,
    read_source,
    run_front_step,
    save_source,
)
from hintfarm_pipelines.program.link import link
from hintfarm_pipelines.program.padding import pad_bindings
from hintfarm_pipelines.program.source import Source
from hintfarm_pipelines.program.split import split
from hintfarm_pipelines.workspace import DISPATCH, Workspace

# Below this, the front end takes less time than handing its output to another process.
SHARED_FRONT_BYTES = 16 * 2**10
# A process holds on to all that its steps have read, so it runs several only for a source of this size.
_SHARED_PROCESS_BYTES = 16 * 2**20


def run_task(task: Task, workspace: Workspace) -> Outcome:
    """Run one step. A process can do this only once, unless `may_share_process` says otherwise."""
    try:
        answer = _STEPS[task.step.kind](task, workspace)
    except StepError as error:
        answer = TargetResult(target=task.step.target, failure=error.failure)
    return Outcome(needs=answer) if isinstance(answer, Needs) else Outcome(result=answer)


def may_share_process(task: Task, outcome: Outcome) -> bool:
    """Say whether the process that has run a step can also compile its one kernel, and link it.

    Many of the compiler's flags hold for a whole process, so the kernel must have the same as the step.
    """
    needs, options = outcome.needs, task.step.options
    return (
        [each.kind for each in needs.steps] == [step_pb2.STEP_KIND_KERNEL]
        and needs.steps[0].options.flags == options.flags
        and not needs.steps[0].options.HasField("tuning_spec")
        and sum(each.size for step in (task.step, needs.then) for each in step_inputs(step))
        < _SHARED_PROCESS_BYTES
    )


def _compile(task: Task, workspace: Workspace) -> Needs | TargetResult:
    step = task.step
    digest = step.inputs[SOURCE]
    stops_early = Phase(last_phase(step.options.flags)).precedes(Phase.SERIALIZED)
    # This only chooses the quicker way: both ways detect the form, and give the same artifacts.
    if (
        digest.size >= SHARED_FRONT_BYTES
        and workspace.map(digest).find(b"hal.executable") < 0
        and not stops_early
    ):
        front = Step(
            kind=step_pb2.STEP_KIND_FRONT, options=step.options, inputs=step.inputs, label="front end"
        )
        front.options.intermediates = False
        front.options.ClearField("tuning_spec")
        return Needs(steps=[front], then=_next(step, step_pb2.STEP_KIND_SPLIT, {}))
    source = read_source(step, workspace)
    return _stop_early(step, source) if stops_early else _to_kernels(step, source, {})


def _stop_early(step: Step, source: Source) -> TargetResult:
    stop_early(source, parse_target(step.target))
    result = assemble(step, source.plan, [])
    dumps.add_file(result, dumps.phase_artifact(source.workspace, source.module))
    _add_parameters(result, exported_parameters(source.workspace))
    return result


def _split(task: Task, workspace: Workspace) -> Needs | TargetResult:
    step, (front,) = task.step, task.needed
    if front.HasField("failure"):
        if front.failure.reproduce:
            front.failure.reproduce = reproducer(step)
        return TargetResult(target=step.target, failure=front.failure)
    blobs = {artifact.name: artifact.digest for artifact in front.artifacts}
    driver = open_driver(step, workspace, WEIGHT_FLAGS)
    with workspace.stage("load"):
        host = driver.parse(workspace.map(blobs[HOST]))
    plan = Plan.FromString(workspace.read(blobs[PLAN]))
    if step.options.hints:
        workspace.reproduce = ""
    return _to_kernels(step, Source(driver, workspace, step.options, host, plan), blobs)


def _kernel(task: Task, workspace: Workspace) -> TargetResult:
    return compile_kernel(task.step, workspace)


def _link(task: Task, workspace: Workspace) -> TargetResult:
    step = task.step
    plan = Plan.FromString(workspace.read(step.inputs[PLAN]))
    kernels = [task.needed[each.step] for each in plan.kernels]
    has_failed = any(each.HasField("failure") for each in kernels)
    is_program, flags = plan.report.form == report_pb2.INPUT_FORM_PROGRAM, step.options.flags
    if not (is_program or has_failed or dumps.wants_dumps(flags)):
        return assemble(step, plan, kernels)
    driver = open_driver(step, workspace)
    # `iree-compile` does not link finished kernels.
    workspace.reproduce = ""
    host = driver.parse(workspace.map(step.inputs[HOST]))
    if has_failed:
        dispatches = [step.inputs[f"{DISPATCH}{each.step}"] for each in plan.kernels]
        return failures.failed(step, plan, kernels, dispatches, host, driver, workspace)
    result = assemble(step, plan, kernels)
    restore_weights(host, lambda name: workspace.map(step.inputs[name]))
    if dumps.wants_dumps(flags):
        dumps.add_dumps(result, driver, workspace, host, flags)
    if is_program:
        pad_bindings(host, plan, kernels)
        last = Phase(last_phase(flags))
        result.artifacts.append(link(driver, workspace, parse_target(step.target), host, kernels, last))
        result.report.files.extend([result.artifacts[-1].name] * (last != Phase.END))
    _add_parameters(result, step.inputs)
    result.report.stages.extend(workspace.stages)
    return result


def _to_kernels(step: Step, source: Source, earlier: Mapping[str, Digest]) -> Needs:
    kernels = split(source, parse_target(step.target))
    if step.options.HasField("tuning_spec"):
        apply_tuning_spec(step, source.driver, source.workspace, kernels, source.plan)
    note_call_sites(source)
    dispatches = {f"{DISPATCH}{place}": each.inputs[DISPATCH] for place, each in enumerate(kernels)}
    then = _next(step, step_pb2.STEP_KIND_LINK, {**earlier, **save_source(source), **dispatches})
    return Needs(steps=kernels, then=then)


def _add_parameters(result: TargetResult, blobs: Mapping[str, Digest]) -> None:
    if PARAMETERS_FILE in blobs:
        archive = Artifact(name=PARAMETERS_FILE, kind=ARTIFACT_KIND_PARAMETERS, digest=blobs[PARAMETERS_FILE])
        dumps.add_file(result, archive)


def _next(step: Step, kind: step_pb2.StepKind.ValueType, inputs: Mapping[str, Digest]) -> Step:
    return Step(kind=kind, target=step.target, options=step.options, inputs=inputs, label=step.label)


_STEPS: dict[int, Callable[[Task, Workspace], Needs | TargetResult]] = {
    step_pb2.STEP_KIND_COMPILE: _compile,
    step_pb2.STEP_KIND_FRONT: lambda task, workspace: run_front_step(task.step, workspace),
    step_pb2.STEP_KIND_SPLIT: _split,
    step_pb2.STEP_KIND_KERNEL: _kernel,
    step_pb2.STEP_KIND_LINK: _link,
}
