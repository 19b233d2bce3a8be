"""Puts the paths of a kernel under uniform branches, in place of the dispatch's tensor operations.

Invariant: every launch takes exactly one path, and the kernel asks for the workgroups of that path.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_core.v1.kernel_report_pb2 import KernelPath
from hintfarm_pipelines.iree.operations import terminator
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder, Less, Memory
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Index, as_index, complement, minimum
from hintfarm_pipelines.rewrites.fast_paths.codegen.reader import Dispatch


class Below(NamedTuple):
    """The condition that a size is less than a bound."""

    size: Index
    bound: int
    # What the size counts, for the report.
    unit: str

    def __str__(self) -> str:
        return f"{self.unit} < {self.bound}"

    @property
    def is_certain(self) -> bool:
        return self.size.most < self.bound

    @property
    def is_possible(self) -> bool:
        """Whether it can hold without a size of 0, which any path serves."""
        return max(self.size.least_unless_empty, self.size.divisor) < self.bound


class Path(NamedTuple):
    name: str
    # The number of pieces of work, each for one workgroup.
    pieces: Index
    # Builds the code for the piece with this number.
    build: Callable[[Builder, Index], None]
    # A launch takes the first path whose condition holds. The last has none.
    condition: Below | None = None
    # It uses matrix instructions.
    matrix: bool = False


# States the workgroup count for a number of pieces. What it returns builds a workgroup's share of a path.
Grid = Callable[[Builder, Index], Callable[[Path], None]]


class Plan(NamedTuple):
    """What a backend makes of a nest."""

    paths: Sequence[Path]
    # The function's `translation_info`, which holds the workgroup's size.
    translation: ir.Attribute
    memory: Memory
    grid: Grid


def _reachable(paths: Sequence[Path]) -> list[Path]:
    """Leave out the paths that the hints rule out."""
    kept: list[Path] = []
    for path in paths:
        if path.condition is None or path.condition.is_certain:
            return [*kept, path._replace(condition=None)]
        if path.condition.is_possible:
            kept.append(path)
    raise ValueError("the last path must have no condition")


def replace(dispatch: Dispatch, plan: Plan) -> list[KernelPath]:
    """Build the paths that the hints allow in place of the dispatch's operations, and describe them."""
    function, paths = dispatch.function, _reachable(plan.paths)
    reports: list[KernelPath] = []
    with function.location:
        builder = Builder(terminator(function.regions[0].blocks[0]), plan.memory)
        build_share = plan.grid(builder, _pieces(paths))
        passed: list[Less] = []
        for path in paths:
            own = [(path.condition.size, as_index(path.condition.bound))] if path.condition else []
            builder.workgroup_bytes.clear()
            with builder.when([*passed, *own]):
                build_share(path)
            passed += [(bound - 1, size) for size, bound in own]
            sizes = str(path.condition or ("any other" if reports else "any"))
            memory = sum(builder.workgroup_bytes.values())
            reports.append(
                KernelPath(name=path.name, sizes=sizes, workgroup_memory_bytes=memory, matrix=path.matrix)
            )
    for operation in reversed(dispatch.operations):
        operation.erase()
    function.attributes["translation_info"] = plan.translation
    return reports


def _pieces(paths: Sequence[Path]) -> Index:
    """Count the pieces of the path that is taken. A launch contract has no `select`, so it multiplies."""
    first, *rest = paths
    if first.condition is None:
        return first.pieces
    passes = minimum(first.condition.size // first.condition.bound, 1)
    return complement(passes) * first.pieces + passes * _pieces(rest)
