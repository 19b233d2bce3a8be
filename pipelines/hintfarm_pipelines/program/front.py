"""Runs the part of a program's compilation that is the same for every target."""

from hintfarm_pipelines.iree import devices
from hintfarm_pipelines.iree.driver import Phase
from hintfarm_pipelines.program import signatures
from hintfarm_pipelines.program.input_hints import apply_input_hints
from hintfarm_pipelines.program.source import Source
from hintfarm_pipelines.program.variant_sharing import settle_variants
from hintfarm_pipelines.rewrites.workarounds.output_storage import order_output_writes
from hintfarm_pipelines.rewrites.workarounds.overwritten_values import protect_live_values
from hintfarm_pipelines.rewrites.workarounds.self_reads import separate_self_reads


def run_front(source: Source, outline: str) -> None:
    report = source.plan.report
    declared = signatures.declared_types(source.module)
    # A dump from after the stream phase loses its dispatches, with no error, if it goes through that again.
    is_scheduled = '"stream.cmd.execute"(' in outline
    if is_scheduled:
        source.plan.phase = Phase.STREAM
    else:
        source.advance(Phase.ABI, "input")
    if source.hints:
        # `iree-compile` cannot be given them, so from here on it would do other work.
        source.workspace.reproduce = ""
    with source.workspace.stage("hints"), source.driver.context:
        for name, function in signatures.entry_points(source.module).items():
            report.functions.append(signatures.signature(name, function, declared.get(name, [])))
        if "parameter.named<" in outline:
            report.parameters.extend(signatures.parameters(source.module))
        apply_input_hints(source)
    if not report.functions:
        source.warn("nothing-public", "the program has no public function, so its module can do nothing")
    if not is_scheduled and not devices.front_end_needs_target(source.options.flags, outline):
        devices.leave_open(source.module)
        schedule(source)


def schedule(source: Source) -> None:
    """Form the dispatches, and give them their buffers and their order, unless that is done."""
    if source.plan.phase == Phase.STREAM:
        return
    module = source.module
    with source.workspace.stage("dispatches"):
        source.driver.run_phases(module, Phase.ABI, Phase.FLOW)
        with source.driver.context:
            settle_variants(source)
            separate_self_reads(module)
            protect_live_values(module)
            order_output_writes(module)
        source.driver.run_phases(module, Phase.FLOW, Phase.STREAM)
    source.plan.phase = Phase.STREAM
