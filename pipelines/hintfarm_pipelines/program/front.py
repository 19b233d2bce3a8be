"""The part of a program's compilation that is the same for every target."""

from hintfarm_pipelines.program import devices, signatures
from hintfarm_pipelines.program.input_hints import apply_input_hints
from hintfarm_pipelines.program.source import Source

# Up to the end of the stream phase, IREE looks at the target only to pad for its matrix instructions, to
# lay out encoded tensors and to choose among external kernels.
_TARGET_FLAGS = ("data-tiling", "pad-to-intrinsics", "encoding")
_TARGET_IR = (
    "iree_encoding.",
    "pad-to-intrinsics",
    "hal.dispatch.extern",
    "#hal.device.",
    "#hal.executable.target",
)


def run_front(source: Source, outline: str) -> None:
    report = source.plan.report
    declared = signatures.declared_types(source.module)
    # A dump from after the stream phase loses its dispatches, with no error, if it goes through that again.
    is_scheduled = '"stream.cmd.execute"(' in outline
    if is_scheduled:
        source.plan.phase = "stream"
    else:
        source.advance("abi", "input")
    with source.workspace.stage("hints"), source.driver.context:
        for name, function in signatures.entry_points(source.module).items():
            report.functions.append(signatures.signature(name, function, declared.get(name, [])))
        if "parameter.named<" in outline:
            report.parameters.extend(signatures.parameters(source.module))
        apply_input_hints(source)
    if not report.functions:
        source.warn("nothing-public", "the program has no public function, so its module can do nothing")
    if not is_scheduled and not _needs_target(source, outline):
        devices.leave_open(source.module)
        source.advance("stream", "dispatches")


def _needs_target(source: Source, outline: str) -> bool:
    flags = " ".join(source.options.flags)
    return any(word in flags for word in _TARGET_FLAGS) or any(word in outline for word in _TARGET_IR)
