"""Finds the parts of a module that holds one executable with one variant."""

from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.iree.operations import children, symbol

EXECUTABLE, EXECUTABLE_SOURCE = "hal.executable", "hal.executable.source"
VARIANT, EXPORT = "hal.executable.variant", "hal.executable.export"
# The names of the operations through which a kernel gets its buffers, push constants and workload.
SUBSPAN = "hal.interface.binding.subspan"
LOAD = "hal.interface.constant.load"
WORKLOAD = "iree_tensor_ext.dispatch.workload.ordinal"


class Executable(NamedTuple):
    """Looks each part up afresh, because passes free the operations that they replace."""

    module: ir.Operation

    @property
    def operation(self) -> ir.Operation:
        return next(children(self.module, EXECUTABLE))

    @property
    def variant(self) -> ir.Operation:
        return next(children(self.operation, VARIANT))

    @property
    def target(self) -> ir.Attribute:
        return self.variant.attributes["target"]

    @property
    def code(self) -> ir.Operation:
        """The variant's inner module."""
        return next(children(self.variant, "builtin.module"))

    def exports(self) -> dict[str, ir.Operation]:
        return {symbol(export): export for export in children(self.variant, EXPORT)}

    def functions(self) -> dict[str, ir.Operation]:
        """Return the functions by name, in whichever dialect they are by now."""
        holder = next(children(self.code, "spirv.module"), self.code)
        return {symbol(each): each for each in children(holder, "func.func", "llvm.func", "spirv.func")}

    def clone(self) -> "Executable":
        return Executable(self.module.clone(ip=False).operation)


def dispatch_configs(function: ir.Operation) -> list[ir.Operation]:
    """Find where IREE keeps a function's workgroup size and count between configuration and translation."""
    configs = children(function.parent, "iree_codegen.dispatch_config")
    return [config for config in configs if config.attributes["function_ref"].value == symbol(function)]


def fallback_of(export: ir.Operation) -> str | None:
    """Name the export that the host launches when this one's condition does not hold."""
    attributes = export.attributes
    return str(attributes["condition_fallback"].value) if "condition_fallback" in attributes else None


def has_count(export: ir.Operation) -> bool:
    """Say whether an export has a count region. Without one, the caller chooses the workgroup count."""
    return bool(len(export.regions[0].blocks))
