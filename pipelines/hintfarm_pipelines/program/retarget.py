"""Gives an executable that was made for one target to another, or says what ties it."""

from functools import cached_property

from iree.compiler import ir

from hintfarm_core.targets import ROCDL, Target
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_TIED_TO_TARGET
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import targets
from hintfarm_pipelines.iree.executable import EXECUTABLE
from hintfarm_pipelines.iree.flags import DUMP_SOURCES, changes_rocm_target
from hintfarm_pipelines.iree.locations import at_line
from hintfarm_pipelines.iree.operations import children, symbol
from hintfarm_pipelines.iree.targets import identity
from hintfarm_pipelines.program.source import Source

VARIANT = "hal.executable.variant"


class Retargeter:
    """Fits a source's executables to one target."""

    def __init__(self, source: Source, target: Target) -> None:
        self.source = source
        self.target = target

    @cached_property
    def wanted(self) -> ir.Attribute:
        """The `#hal.executable.target` that the compiler's flags stand for."""
        return targets.target_of_flags(self.source.driver)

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
        if self.target.device:
            return bool(variant.attributes["target"] == self.wanted)
        found = identity(variant.attributes["target"])
        backend = targets.BACKENDS[self.target.backend]
        return found == (backend, self.target.architecture) or (
            found[0] == backend and found == identity(self.wanted)
        )

    def _as_flags_say(self, variant: ir.Operation) -> bool:
        """Say whether a dump keeps its own description of the architecture, as with `iree-compile`."""
        if not targets.has_defaults(variant.attributes["target"], self.target):
            return False
        if self.target.backend != ROCDL:
            return not self.target.assume
        changed = changes_rocm_target(self.source.options.flags)
        return not changed and self.target.name == self.target.architecture

    def _undo_configuration(self, variant: ir.Operation) -> None:
        if targets.remove_configuration(variant):
            self.source.warn(
                "configuration-dropped",
                f"{symbol(variant.parent)} was configured for {identity(variant.attributes['target'])[1]}; "
                f"its tile and workgroup sizes were chosen afresh for {self.target.name}",
            )

    def _refuse_ties(self, variant: ir.Operation) -> None:
        made_for = " ".join(filter(None, identity(variant.attributes["target"])))
        if "objects" in variant.attributes:
            raise self._tied(variant, f"it links objects that were built for {made_for}")
        if tied := targets.first_tied(next(children(variant, "builtin.module"))):
            raise self._tied(
                tied[0],
                f"it has {tied[1]} for {made_for}; dump it before configuration and "
                f"without data tiling ({DUMP_SOURCES}), or send the program",
            )

    def _refuse_foreign_instructions(self, variant: ir.Operation) -> None:
        """Refuse a source that is tuned for a matrix instruction on which the backend would abort."""
        code = next(children(variant, "builtin.module"))
        if foreign := targets.first_foreign_instruction(code, variant.attributes["target"]):
            cause = f"it is tuned for the matrix instruction {foreign[1]}, which this target lacks"
            raise self._tied(foreign[0], cause)

    def _tied(self, operation: ir.Operation, cause: str) -> StepError:
        executable = operation
        while executable.name != EXECUTABLE:
            executable = executable.parent
        return StepError(
            FAILURE_KIND_TIED_TO_TARGET,
            f"{at_line(operation)}{symbol(executable)} cannot be compiled for {self.target.name}: {cause}",
        )
