"""Parses and screens a source, and tells whether it is a program or a dispatch."""

from dataclasses import dataclass, field

from iree.compiler import ir

from hintfarm_core.hints import Hint, parse_hint
from hintfarm_core.output_flags import last_phase
from hintfarm_core.request import SOURCE
from hintfarm_core.v1 import compile_pb2, report_pb2
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_core.v1.kernel_report_pb2 import Position
from hintfarm_core.v1.step_pb2 import Plan, Step
from hintfarm_core.warning_codes import warning
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints.assumptions import (
    ASSUME,
    SYMBOLIC_SIZE,
    Assumption,
    assumptions_in,
    check_assumptions,
    check_symbolic_sizes,
)
from hintfarm_pipelines.iree.driver import Driver, Phase
from hintfarm_pipelines.iree.executable import EXECUTABLE, EXECUTABLE_SOURCE
from hintfarm_pipelines.iree.locations import at_line, position
from hintfarm_pipelines.iree.operations import children, descendants, outline
from hintfarm_pipelines.iree.screening import screen
from hintfarm_pipelines.workspace import Workspace

FUNCTIONS = ("func.func", "util.func")
_FINISHED = ("vm.module", "hal.executable.binary")


@dataclass
class Source:
    """A module on its way to being split, and what is known of it."""

    driver: Driver
    workspace: Workspace
    options: CompileOptions
    module: ir.Operation
    plan: Plan
    # The hints on the exports that stand for a dispatch's preferences.
    variant_hints: list[Hint] = field(default_factory=list)

    @property
    def hints(self) -> list[Hint]:
        return [*map(parse_hint, self.options.hints), *self.variant_hints]

    @property
    def is_program(self) -> bool:
        return self.plan.report.form == report_pb2.INPUT_FORM_PROGRAM

    @property
    def last_phase(self) -> Phase:
        """Return where the request wants the compiler to stop."""
        return Phase(last_phase(self.options.flags))

    def advance(self, phase: Phase, stage: str) -> None:
        """Run the compiler's phases up to one."""
        with self.workspace.stage(stage):
            self.driver.run_phases(self.module, Phase(self.plan.phase), phase)
        self.plan.phase = phase

    def note_hints(self, assumptions: list[Assumption]) -> None:
        """Check hints of the source's own, and remember where they stand."""
        check_assumptions(assumptions)
        places = filter(None, (position(each.operation.location) for each in assumptions))
        new = {(each.line, each.column) for each in places} - self.hint_places()
        self.plan.source_hints.extend(Position(line=line, column=column) for line, column in sorted(new))

    def hint_places(self) -> set[tuple[int, int]]:
        return {(each.line, each.column) for each in self.plan.source_hints}

    def warn(self, code: str, finding: str) -> None:
        self.plan.report.warnings.append(warning(code, finding))


def load_source(step: Step, driver: Driver, workspace: Workspace) -> tuple[Source, str]:
    """Return the source, and its outline (see `outline`)."""
    with workspace.stage("parse"):
        module = driver.parse(workspace.map(step.inputs[SOURCE]))
        text = outline(module)
        screen(module, text, "source")
        if any(f'"{name}"(' in text for name in _FINISHED):
            _refuse_finished(module)
        source = Source(driver, workspace, step.options, module, Plan(phase=Phase.START))
        source.plan.report.form = _form(module)
        if ASSUME in text:
            source.note_hints(assumptions_in(module))
        if SYMBOLIC_SIZE in text:
            check_symbolic_sizes(module)
    return source, text


def _form(module: ir.Operation) -> report_pb2.InputForm.ValueType:
    names = {each.operation.name for each in module.regions[0].blocks[0].operations}
    if not names:
        raise StepError(compile_pb2.FAILURE_KIND_PARSE, "the source has no function and no executable")
    if names.isdisjoint((EXECUTABLE, EXECUTABLE_SOURCE)):
        return report_pb2.INPUT_FORM_PROGRAM
    functions = list(children(module, *FUNCTIONS))
    if not functions:
        return (
            report_pb2.INPUT_FORM_EXECUTABLE
            if EXECUTABLE in names
            else report_pb2.INPUT_FORM_EXECUTABLE_SOURCE
        )
    is_benchmark = all(
        "iree.reflection" in each.attributes and "iree.benchmark" in each.attributes["iree.reflection"]
        for each in functions
    )
    return report_pb2.INPUT_FORM_BENCHMARK if is_benchmark else report_pb2.INPUT_FORM_PROGRAM


def _refuse_finished(module: ir.Operation) -> None:
    for operation in descendants(module, _FINISHED):
        raise StepError(
            compile_pb2.FAILURE_KIND_TIED_TO_TARGET,
            f"{at_line(operation)}{operation.name} is the compiler's output, whose kernels are already built "
            "for a target; send the program or dispatch that it came from",
        )
