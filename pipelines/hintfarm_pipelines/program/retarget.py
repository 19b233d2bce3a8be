"""Gives an executable that was made for one target to another, or says what ties it."""

from functools import cached_property

from iree.compiler import ir

from hintfarm_core.targets import ROCDL, Target
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_TIED_TO_TARGET
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel.build import children, symbol
from hintfarm_pipelines.program.operations import at_line, descendants, users
from hintfarm_pipelines.program.screening import outline
from hintfarm_pipelines.program.source import Source

VARIANT = "hal.executable.variant"
_TUNING = ("lowering_config", "compilation_info")
_BUFFER_CAST = "amdgpu.fat_raw_buffer_cast"
_TIED_OPERATIONS = ("amdgpu.", "rocdl.", "nvgpu.", "nvvm.", "llvm.", "spirv.", "iree_codegen.ukernel.")
_TIED_ATTRIBUTES = {
    "#amdgpu.": "an AMD address space",
    "mma_layout<": "the layout of a matrix instruction",
    "#iree_encoding.layout<": "a data-tiled layout",
    "iree_codegen.ukernel": "a microkernel",
}
# The compiler gives this a variant for the target of its flags.
_PROBE = b"""hal.executable.source public @probe {
  hal.executable.export public @probe
    layout(#hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>)
}"""


class Retargeter:
    """Fits a source's executables to one target."""

    def __init__(self, source: Source, target: Target) -> None:
        self.source = source
        self.target = target

    @cached_property
    def wanted(self) -> ir.Attribute:
        """The `#hal.executable.target` that the compiler's flags stand for."""
        module = self.source.driver.parse(_PROBE, "probe")
        self.source.driver.run_phases(module, "stream", "executable-sources")
        return descendants(module, {VARIANT})[0].attributes["target"]

    def fit(self, executable: ir.Operation, *, is_dump: bool, has_one_device: bool) -> ir.Operation:
        """Leave an executable with one variant, which has the target, and give that variant."""
        variants = list(children(executable, VARIANT))
        usable = [each for each in variants if any(children(each, "builtin.module"))]
        if not usable:
            raise self._tied(
                executable, "it has no source, only a finished binary whose target cannot be checked"
            )
        # Otherwise the compiler has just made it, for the target of its flags.
        variant = self._move(usable, has_one_device) if is_dump or not has_one_device else usable[0]
        for other in variants:
            if other != variant:
                other.erase()
        self._refuse_foreign_instructions(variant)
        return variant

    def _move(self, variants: list[ir.Operation], has_one_device: bool) -> ir.Operation:
        matching = [each for each in variants if self._same_architecture(each)]
        variant = (matching or variants)[0]
        if not has_one_device and len(matching) < len(variants):
            raise self._tied(variant, "the program has several devices, and they are not all of this target")
        if not matching:
            self._undo_configuration(variant)
            self._refuse_ties(variant)
        if not (matching and self._as_flags_say(variant)):
            variant.attributes["target"] = self.wanted
        return variant

    def _same_architecture(self, variant: ir.Operation) -> bool:
        found = _identity(variant.attributes["target"])
        backend = "rocm" if self.target.backend == ROCDL else "vulkan-spirv"
        return found == (backend, self.target.architecture) or (
            found[0] == backend and found == _identity(self.wanted)
        )

    def _as_flags_say(self, variant: ir.Operation) -> bool:
        """Whether a dump keeps its own description of the architecture, as it does with `iree-compile`."""
        text = str(variant.attributes["target"])
        if self.target.backend != ROCDL:
            return not self.target.assume and "ExpectAssume" not in text and '"vulkan-spirv-fb"' in text
        changed = any(flag.startswith("--iree-rocm-") for flag in self.source.options.flags)
        plain = all(word in text for word in ('"rocm-hsaco-fb"', 'abi = "hip"', 'features = ""'))
        return plain and not changed and self.target.name == self.target.architecture

    def _undo_configuration(self, variant: ir.Operation) -> None:
        """Remove tile sizes and buffer descriptors, which the compiler then chooses afresh."""
        tuned = False
        for operation in descendants(variant):
            attributes = operation.attributes
            names = [name for name in _TUNING if name in attributes]
            # Without a pipeline, it is the workgroup size of hand-written code.
            if "translation_info" in attributes and "no_pipeline" not in str(attributes["translation_info"]):
                names.append("translation_info")
            for name in names:
                del attributes[name]
            tuned |= bool(names)
        for cast in descendants(variant, {_BUFFER_CAST}):
            if all(
                user.name.endswith(("load_from_buffer", "store_to_buffer")) for user in users(cast.result)
            ):
                cast.result.replace_all_uses_with(cast.operands[0])
                cast.erase()
        if tuned:
            self.source.warn(
                "configuration-dropped",
                f"{symbol(variant.parent)} was configured for {_identity(variant.attributes['target'])[1]}; "
                f"its tile and workgroup sizes were chosen afresh for {self.target.name}",
            )

    def _refuse_ties(self, variant: ir.Operation) -> None:
        made_for = " ".join(filter(None, _identity(variant.attributes["target"])))
        if "objects" in variant.attributes:
            raise self._tied(variant, f"it links objects that were built for {made_for}")
        for operation in descendants(next(children(variant, "builtin.module"))):
            text = outline(operation, regions=False)
            holds = next((f" with {what}" for mark, what in _TIED_ATTRIBUTES.items() if mark in text), "")
            if holds or operation.name.startswith(_TIED_OPERATIONS):
                raise self._tied(
                    operation,
                    f"it has {operation.name}{holds} for {made_for}; dump it before configuration and "
                    "without data tiling (--iree-hal-dump-executable-sources-to), or send the program",
                )

    def _refuse_foreign_instructions(self, variant: ir.Operation) -> None:
        """A tuned source can name a matrix instruction that the target lacks, and the backend then aborts."""
        code = next(children(variant, "builtin.module"))
        mark = "#iree_gpu.mma_layout<"
        for rest in outline(code).split(mark)[1:]:
            name = rest.partition(">")[0].partition(",")[0]
            if f"<{name}" not in str(variant.attributes["target"]):
                holder = next(
                    each for each in descendants(code) if mark + name in outline(each, regions=False)
                )
                raise self._tied(
                    holder, f"it is tuned for the matrix instruction {name}, which this target lacks"
                )

    def _tied(self, operation: ir.Operation, cause: str) -> StepError:
        executable = operation
        while executable.name != "hal.executable":
            executable = executable.parent
        return StepError(
            FAILURE_KIND_TIED_TO_TARGET,
            f"{at_line(operation)}{symbol(executable)} cannot be compiled for {self.target.name}: {cause}",
        )


def _identity(target: ir.Attribute) -> tuple[str, str]:
    """The backend and the architecture. The bindings have no class for this attribute."""
    text = str(target)
    return text.split('"')[1], text.partition(' = #iree_gpu.target<arch = "')[2].partition('"')[0]
