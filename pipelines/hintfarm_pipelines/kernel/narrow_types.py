"""Mend, or warn of, IREE's emulation of the narrow types that a Vulkan target lacks."""

from collections.abc import Iterator

from hintfarm_core.targets import ROCDL
from hintfarm_core.v1.kernel_report_pb2 import Warning
from hintfarm_pipelines.hints.arguments import Arguments
from hintfarm_pipelines.iree.operations import Index, index_by_name
from hintfarm_pipelines.iree.targets import supported_types
from hintfarm_pipelines.kernel.build import Build
from hintfarm_pipelines.rewrites.narrow_types import buffers, gaps

_ADVICE = "or name the GPU, as in vulkan-rdna3"


def legalize(build: Build) -> None:
    if widths := _missing(build, "storage", "b"):
        buffers.legalize_buffers(index_by_name(build.executable.code), widths)


def hazards(build: Build, operations: Index, arguments: Arguments) -> Iterator[Warning]:
    """For a kernel that is still made of whole tensors."""
    if what := next(gaps.partial_words(operations, arguments, _missing(build, "storage", "b")), None):
        yield Warning(
            code="partial-word",
            message=f"{what} may end inside a 32-bit word, and this target reads and writes only whole ones: "
            f"its last elements may be wrong. Pad it to a multiple of 4 bytes and hint that, {_ADVICE}",
        )
    if what := next(gaps.unwrapped(operations, _missing(build, "compute", "int")), None):
        yield Warning(
            code="narrow-arithmetic",
            message=f"this target computes {what} in 32 bits, which may be wrong for a negative value or one "
            f"that has overflowed. Compute it in i32, {_ADVICE}",
        )


def _missing(build: Build, feature: str, prefix: str) -> set[int]:
    if build.target.backend == ROCDL:
        return set()
    listed = supported_types(build.executable.target, feature)
    return {width for width in (8, 16) if f"{prefix}{width}" not in listed}
