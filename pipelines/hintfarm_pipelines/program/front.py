"""Runs the part of a program's compilation that is the same for every target."""

from contextlib import suppress

from iree.compiler import ir

from hintfarm_core.output_flags import PARAMETER_EXPORT, value_of
from hintfarm_core.ranges import Interval
from hintfarm_core.request import REWRITING
from hintfarm_core.targets import Target
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints.assumptions import assumptions_in, strip_assumptions
from hintfarm_pipelines.iree import devices
from hintfarm_pipelines.iree.driver import Phase
from hintfarm_pipelines.iree.operations import is_index
from hintfarm_pipelines.program import signatures
from hintfarm_pipelines.program.input_hints import apply_input_hints
from hintfarm_pipelines.program.source import Source
from hintfarm_pipelines.program.variant_sharing import settle_variants
from hintfarm_pipelines.rewrites.workarounds.later_results import protect_later_results
from hintfarm_pipelines.rewrites.workarounds.long_operands import trim_long_operands
from hintfarm_pipelines.rewrites.workarounds.onnx_unit_dimensions import OPERATOR, state_unit_dimensions
from hintfarm_pipelines.rewrites.workarounds.output_storage import order_output_writes
from hintfarm_pipelines.rewrites.workarounds.overwritten_values import protect_live_values
from hintfarm_pipelines.rewrites.workarounds.remainders import spell_out_remainders
from hintfarm_pipelines.rewrites.workarounds.self_reads import separate_self_reads


def run_front(source: Source, outline: str) -> None:
    report = source.plan.report
    declared = signatures.declared_types(source.module)
    # A dump from after the stream phase loses its dispatches, with no error, if it goes through that again.
    is_scheduled = '"stream.cmd.execute"(' in outline
    if is_scheduled:
        source.plan.phase = Phase.STREAM
    else:
        with source.driver.context:
            if f'"{OPERATOR}"(' in outline:
                state_unit_dimensions(source.module)
        if source.last_phase == Phase.INPUT:
            source.advance(Phase.INPUT, "input")
            return
        source.advance(Phase.ABI, "input")
        with source.driver.context:
            trim_long_operands(source.module)
            if source.options.pipeline in REWRITING:
                spell_out_remainders(source.module)
    if source.hints:
        # `iree-compile` cannot be given them, so from here on it would do other work.
        source.workspace.reproduce = ""
    with source.workspace.stage("hints"), source.driver.context:
        for name, function in signatures.entry_points(source.module).items():
            report.functions.append(signatures.signature(name, function, declared.get(name, [])))
        if "parameter.named<" in outline:
            report.parameters.extend(signatures.parameters(source.module))
        report.stateful = signatures.has_state(source.module)
        apply_input_hints(source)
    if not report.functions:
        source.warn("nothing-public", "the program has no public function, so its module can do nothing")
    if source.last_phase.precedes(Phase.SERIALIZED):
        return
    if not is_scheduled and not devices.front_end_needs_target(source.options.flags, outline):
        devices.leave_open(source.module)
        schedule(source)


def schedule(source: Source) -> None:
    """Form the dispatches, and give them their buffers and their order, unless that is done.

    A valid hint must not fail a program that compiles without it. So after a failure IREE is told less, while
    the guards stay as they are.
    """
    if source.plan.phase == Phase.STREAM:
        return
    original = source.module.clone(ip=False).operation if source.hints or source.options.prefer else None
    with source.workspace.stage("dispatches"):
        try:
            _to_stream(source)
        except StepError as error:
            if original is None or not _retry(source, original, error.failure.message):
                raise
    source.plan.phase = Phase.STREAM


def stop_early(source: Source, target: Target) -> None:
    """Bring a program to the phase that the request names, which comes before its kernels are compiled."""
    last = source.last_phase
    if last.precedes(Phase(source.plan.phase)):
        raise StepError(FAILURE_KIND_COMPILE, f"the source is already past the phase {last}")
    if Phase.ABI.precedes(last):
        devices.assign(source.module, target)
    if Phase.FLOW.precedes(last):
        schedule(source)
    if last != source.plan.phase:
        source.advance(last, str(last))


def _to_stream(source: Source) -> None:
    module = source.module
    source.driver.run_phases(module, Phase.ABI, Phase.FLOW)
    with source.driver.context:
        if value_of(PARAMETER_EXPORT, source.options.flags):
            del source.plan.report.parameters[:]
            source.plan.report.parameters.extend(signatures.parameters(module))
        settle_variants(source)
        separate_self_reads(module)
        protect_live_values(module)
        order_output_writes(module)
        protect_later_results(module)
    source.driver.run_phases(module, Phase.FLOW, Phase.STREAM)


def _retry(source: Source, original: ir.Operation, cause: str) -> bool:
    for weaken, how in _WEAKER:
        source.module = original.clone(ip=False).operation
        source.driver.diagnostics.clear()
        with source.driver.context, suppress(StepError):
            weaken(source.module)
            _to_stream(source)
            source.warn("hints-weakened", f"IREE fails with these hints, so it was given {how}: {cause}")
            return True
    return False


def _widen_single_values(module: ir.Operation) -> None:
    """IREE makes such a size static, and does not always follow that through."""
    for assumption in assumptions_in(module):
        if (values := assumption.values) and values.min == values.max and is_index(assumption.operand):
            step = values.min or 1
            assumption.restate(Interval(values.min, values.min + step, step))


_WEAKER = (
    (_widen_single_values, "a range in place of each single value"),
    (strip_assumptions, "none of them"),
)
