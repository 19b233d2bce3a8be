"""Holds the state that a kernel step's stages hand on."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_core.request import RANGES, REWRITING
from hintfarm_core.targets import Target
from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_core.v1.kernel_report_pb2 import KernelPath, KernelReport
from hintfarm_pipelines.hints.arguments import Arguments
from hintfarm_pipelines.iree import flags
from hintfarm_pipelines.iree.driver import Driver
from hintfarm_pipelines.iree.executable import Executable
from hintfarm_pipelines.iree.passes import Passes
from hintfarm_pipelines.report.contractions import Obstacle
from hintfarm_pipelines.report.describe import Notes
from hintfarm_pipelines.workspace import Workspace


@dataclass
class Kernel:
    """One export on its way through the stages."""

    report: KernelReport
    notes: Notes
    arguments: Arguments = field(default_factory=Arguments)
    # Of the workgroup: x, y, z.
    size: tuple[int, ...] = ()
    # What IREE lowers for where the configuration states none.
    assumed_subgroup_size: int = 0

    @property
    def name(self) -> str:
        return self.report.name


@dataclass
class Build:
    """One executable, and what the stages have made of it so far."""

    driver: Driver
    target: Target
    options: CompileOptions
    workspace: Workspace
    executable: Executable
    kernels: list[Kernel] = field(default_factory=list)
    # By export, as they were before configuration.
    source_hints: dict[str, Arguments] = field(default_factory=dict)
    # By export, an index that may not fit the target's width.
    wide_indices: dict[str, str | None] = field(default_factory=dict)
    # The exports that compute a matmul, a convolution or attention, and what keeps IREE off the matrix cores.
    contractions: dict[str, list[Obstacle]] = field(default_factory=dict)
    # The exports whose tiles the source or the tuning spec chooses.
    configured_by_caller: set[str] = field(default_factory=set)
    # By export, the paths that a fast path has built.
    paths: dict[str, list[KernelPath]] = field(default_factory=dict)
    # Set by an attempt that has chosen the tiles itself.
    is_configured: bool = False
    # Set by the attempt that compiles without the hints.
    ignores_hints: bool = False
    binary: bytes = b""
    # Set for a second try that rewrites the hints but leaves the loops.
    keeps_loops: bool = False
    artifacts: list[Artifact] = field(default_factory=list)

    @property
    def rewrites(self) -> bool:
        return self.options.pipeline in REWRITING

    @property
    def generates(self) -> bool:
        """Whether fast paths may replace IREE's kernels."""
        return self.options.pipeline == RANGES

    def copy(self) -> "Build":
        kernels = [replace(kernel, report=deepcopy(kernel.report)) for kernel in self.kernels]
        return replace(
            self, executable=self.executable.clone(), kernels=kernels, paths=dict(self.paths), artifacts=[]
        )

    def tuned(self) -> Executable:
        """Return the executable with the configurations that the caller's tuning spec gives it."""
        if not self.options.HasField("tuning_spec"):
            return self.executable
        tuned = self.copy()
        tuned.passes.apply_tuning_spec(self.workspace.path(self.options.tuning_spec.digest))
        return tuned.executable

    @property
    def passes(self) -> Passes:
        return Passes(self.driver, self.target, self.executable)

    @property
    def index_bits(self) -> int:
        return flags.index_bits(self.target, self.options)

    def each_kernel(self) -> Iterator[tuple[Kernel, ir.Operation, ir.Operation]]:
        """Yield each kernel with its export and its function, as they are now."""
        exports, functions = self.executable.exports(), self.executable.functions()
        return ((kernel, exports[kernel.name], functions[kernel.name]) for kernel in self.kernels)


class Attempt(NamedTuple):
    """A way to compile a dispatch other than with IREE's own configuration."""

    name: str
    # Rewrites the executable before IREE configures it. It raises StepError, with the reason, if it cannot.
    prepare: Callable[[Build], None]
