"""Gives each kernel step only those rules of the request's tuning spec that apply to its kernel.

So a kernel's key holds nothing of the other rules. The rules are found by letting IREE configure the kernel
under a copy of the spec that leaves marks. Where the marks may not show all that the spec does, the kernel
is configured again under the marked rules alone, and gets the whole spec unless the outcome is the same.
"""

from collections.abc import Collection, Sequence
from functools import partial

from hintfarm_core.targets import ROCDL, parse_target
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_TIED_TO_TARGET, TargetResult
from hintfarm_core.v1.step_pb2 import Plan, PlannedKernel, Step
from hintfarm_core.warning_codes import warning
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import targets
from hintfarm_pipelines.iree.driver import Driver
from hintfarm_pipelines.iree.executable import Executable
from hintfarm_pipelines.iree.flags import tuning_spec_flag
from hintfarm_pipelines.iree.passes import Passes
from hintfarm_pipelines.iree.tuning_spec import TuningSpec
from hintfarm_pipelines.isolation import run_isolated
from hintfarm_pipelines.report.tuning import rule_text
from hintfarm_pipelines.workspace import DISPATCH, Workspace


def apply_tuning_spec(
    step: Step, driver: Driver, workspace: Workspace, kernels: Sequence[Step], plan: Plan
) -> None:
    """Fill in the kernel steps' specs, and the plan's rules and warnings."""
    with workspace.stage("tuning spec"):
        spec = TuningSpec(driver, workspace.read(step.options.tuning_spec.digest))
        is_rocdl = parse_target(step.target).backend == ROCDL
        if is_rocdl:
            for found in _Matcher(step, driver, spec, workspace, kernels).match(range(len(kernels))):
                planned = next(each for each in plan.kernels if each.step == found.step)
                planned.MergeFrom(found)
                if found.HasField("tuning_spec"):
                    kernels[found.step].options.tuning_spec.digest.CopyFrom(found.tuning_spec)
                    dispatch = driver.parse(workspace.read(kernels[found.step].inputs[DISPATCH]))
                    _refuse_foreign_instructions(spec, planned, Executable(dispatch), step.target)
    _describe(spec, plan, is_rocdl)


class _Matcher:
    def __init__(
        self, step: Step, driver: Driver, spec: TuningSpec, workspace: Workspace, kernels: Sequence[Step]
    ) -> None:
        self._step, self._driver, self._spec = step, driver, spec
        self._workspace, self._kernels = workspace, kernels
        self._traced = workspace.write(spec.traced())

    def match(self, places: Sequence[int]) -> list[PlannedKernel]:
        """Work in a forked process, since a spec can crash the compiler, and its kernel must show that."""
        result = run_isolated(partial(self._match_here, places), self._workspace)
        if not result.HasField("failure"):
            return list(Plan.FromString(result.artifacts[0].data).kernels)
        if len(places) == 1:
            return [PlannedKernel(step=places[0], tuning_spec=self._step.options.tuning_spec.digest)]
        return [*self.match(places[: len(places) // 2]), *self.match(places[len(places) // 2 :])]

    def _match_here(self, places: Sequence[int]) -> TargetResult:
        result = TargetResult()
        result.artifacts.add(data=Plan(kernels=map(self._match, places)).SerializeToString())
        return result

    def _match(self, place: int) -> PlannedKernel:
        spec, planned = self._spec, PlannedKernel(step=place)
        executable, error = self._configure(place, self._traced)
        rules = spec.take_marks(executable.code)
        own = self._spec_of(rules)
        if error or not spec.is_plain:
            again, other_error = self._configure(place, own)
            if error != other_error or not (error or str(executable.code) == str(again.code)):
                own = self._step.options.tuning_spec.digest
                rules = rules or {name: list(executable.functions()) for name in spec.entries if not error}
        if own is not None:
            planned.tuning_spec.CopyFrom(own)
        for name, functions in rules.items():
            planned.tuning_rules.add(name=name, line=spec.rules.get(name, 0), kernels=functions)
        return planned

    def _spec_of(self, rules: Collection[str]) -> Digest | None:
        return self._workspace.write(self._spec.text_of(rules)) if rules else None

    def _configure(self, place: int, spec: Digest | None) -> tuple[Executable, str]:
        """Return the configured kernel, and the compiler's error if there was one."""
        driver = self._driver
        # IREE keeps this flag for the whole process, which is why it is set each time, and only in a fork.
        driver.set_flags(tuning_spec_flag(self._workspace.path(spec) if spec else ""))
        driver.diagnostics.clear()
        executable = Executable(driver.parse(self._workspace.read(self._kernels[place].inputs[DISPATCH])))
        try:
            Passes(driver, parse_target(self._step.target), executable).configure()
        except StepError as error:
            return executable, error.failure.message
        return executable, ""


def _refuse_foreign_instructions(
    spec: TuningSpec, planned: PlannedKernel, executable: Executable, target: str
) -> None:
    """Refuse a rule for a matrix instruction on which the backend would abort."""
    for rule in planned.tuning_rules:
        if foreign := targets.first_foreign_instruction(spec.only([rule.name]), executable.target):
            raise StepError(
                FAILURE_KIND_TIED_TO_TARGET,
                f"{rule_text([rule])} gives {rule.kernels[0]} the matrix instruction {foreign[1]}, which "
                f"{target} lacks; give each target a spec that was tuned for it",
            )


def _describe(spec: TuningSpec, plan: Plan, is_rocdl: bool) -> None:
    report = plan.report
    rules = {name: report.tuning_rules.add(name=name, line=line) for name, line in spec.rules.items()}
    for rule in (rule for kernel in plan.kernels for rule in kernel.tuning_rules):
        if rule.name not in rules:
            rules[rule.name] = report.tuning_rules.add(name=rule.name)
        rules[rule.name].kernels.extend(rule.kernels)
    if not is_rocdl:
        report.warnings.append(warning("unused-tuning-spec", "IREE applies no tuning spec on Vulkan"))
    elif not any(kernel.HasField("tuning_spec") for kernel in plan.kernels):
        report.warnings.append(warning("unused-tuning-spec", "no rule of the tuning spec matches a kernel"))
    else:
        report.warnings.extend(
            warning("unused-tuning-rule", f"{rule_text([rule])} matches no kernel", rule.name)
            for rule in rules.values()
            if not rule.kernels
        )
