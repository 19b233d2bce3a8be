"""The state that a kernel step's stages hand on."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace

from iree.compiler import ir

from hintfarm_core.request import RANGES
from hintfarm_core.targets import Target
from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_core.v1.kernel_report_pb2 import KernelReport
from hintfarm_pipelines.driver import Driver
from hintfarm_pipelines.ranges.arguments import Arguments
from hintfarm_pipelines.report.describe import Notes
from hintfarm_pipelines.workspace import Workspace


def children(parent: ir.Operation, *names: str) -> Iterator[ir.Operation]:
    """The operations of some kinds that stand directly in an operation's body."""
    for view in parent.regions[0].blocks[0].operations:
        if view.operation.name in names:
            yield view.operation


def symbol(operation: ir.Operation) -> str:
    return str(operation.attributes["sym_name"].value)


@dataclass
class Kernel:
    """One export on its way through the stages."""

    report: KernelReport
    notes: Notes
    arguments: Arguments = field(default_factory=Arguments)
    # Of the workgroup: x, y, z.
    size: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return self.report.name


@dataclass
class Build:
    """A module with one executable of one variant, and what the stages have made of it so far.

    Passes free the operations that they replace, so each stage looks its operations up afresh.
    """

    driver: Driver
    target: Target
    options: CompileOptions
    workspace: Workspace
    module: ir.Operation
    kernels: list[Kernel] = field(default_factory=list)
    # By export, as they were before configuration.
    source_hints: dict[str, Arguments] = field(default_factory=dict)
    binary: bytes = b""
    # Set for a second try that mends the hints but leaves the loops.
    keeps_loops: bool = False
    artifacts: list[Artifact] = field(default_factory=list)

    @property
    def rewrites(self) -> bool:
        return self.options.pipeline == RANGES

    def copy(self) -> "Build":
        kernels = [replace(kernel, report=deepcopy(kernel.report)) for kernel in self.kernels]
        return replace(self, module=self.module.clone(ip=False).operation, kernels=kernels, artifacts=[])

    @property
    def executable(self) -> ir.Operation:
        return next(children(self.module, "hal.executable"))

    @property
    def variant(self) -> ir.Operation:
        return next(children(self.executable, "hal.executable.variant"))

    @property
    def code(self) -> ir.Operation:
        """The variant's inner module."""
        return next(children(self.variant, "builtin.module"))

    def exports(self) -> dict[str, ir.Operation]:
        return {symbol(export): export for export in children(self.variant, "hal.executable.export")}

    def functions(self) -> dict[str, ir.Operation]:
        """The functions, in whichever dialect they are by now."""
        holder = next(children(self.code, "spirv.module"), self.code)
        return {symbol(each): each for each in children(holder, "func.func", "llvm.func", "spirv.func")}

    def dispatch_configs(self, name: str) -> list[ir.Operation]:
        """Where IREE keeps an export's workgroup size and count between configuration and translation."""
        configs = children(self.code, "iree_codegen.dispatch_config")
        return [config for config in configs if config.attributes["function_ref"].value == name]

    def run_on_variant(self, pipeline: str) -> None:
        self.driver.run_passes(self.module, f"hal.executable(hal.executable.variant({pipeline}))")

    def run_on_code(self, pipeline: str) -> None:
        self.run_on_variant(f"builtin.module({pipeline})")
