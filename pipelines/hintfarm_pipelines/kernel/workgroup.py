"""The workgroup size: the one that the source states is used, fits the target, and is the binary's."""

from collections.abc import Sequence
from math import prod

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen, iree_gpu

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel.build import Build, Kernel
from hintfarm_pipelines.ranges.analysis import AXES
from hintfarm_pipelines.ranges.syntax import parameters

Size = tuple[int, ...]

# The lowerings that deal their work out in turn to however many threads there are. The others lay their data
# out for the size that they chose.
_ANY_SIZE = ("BaseLowering", "BaseDistribute", "BaseVectorize", "Distribute", "TileAndFuse")


def stated_size(export: ir.Operation) -> Size | None:
    if "workgroup_size" not in export.attributes:
        return None
    return _padded([each.value for each in export.attributes["workgroup_size"]])


def settle_sizes(build: Build) -> None:
    """IREE ignores a size on the export, and silently uses its own: 1x1x1 for a hand-written kernel."""
    exports, functions = build.exports(), build.functions()
    for kernel in build.kernels:
        function, stated = functions[kernel.name], stated_size(exports[kernel.name])
        chosen = _padded(_translation(function).workgroup_size)
        if stated is not None and stated != chosen:
            if build.rewrites:
                _use(stated, function, kernel, build)
                chosen = stated
            else:
                kernel.report.warnings.add(
                    code="workgroup-size-ignored",
                    message=f"the export states a workgroup of {_text(stated)}, and IREE compiled it for "
                    f"{_text(chosen)}. The `ranges` pipeline uses the stated size",
                )
        kernel.size = chosen
        _check_limits(chosen, kernel, build)


def read_sizes(build: Build) -> None:
    """Read the sizes that the lowering ended with. A transform script can set them as late as this."""
    for kernel in build.kernels:
        config = build.dispatch_configs(kernel.name)[0].attributes
        kernel.size = _padded(config["workgroup_size"])
        kernel.report.subgroup_size = config["subgroup_size"].value if "subgroup_size" in config else 0
        _check_limits(kernel.size, kernel, build)


def check_exports(build: Build) -> None:
    exports = build.exports()
    for kernel in build.kernels:
        _check_same(kernel, "its export", stated_size(exports[kernel.name]) or ())


def check_binary(build: Build) -> None:
    for kernel in build.kernels:
        _check_same(kernel, "its binary", tuple(kernel.report.workgroup_size))
        if kernel.report.HasField("rocdl"):
            flat = kernel.report.rocdl.max_flat_workgroup_size
            if flat != prod(kernel.size):
                _check_same(kernel, "its amdgpu-flat-work-group-size", (flat,))


def _use(size: Size, function: ir.Operation, kernel: Kernel, build: Build) -> None:
    _check_limits(size, kernel, build)
    old = _translation(function)
    lowering = parameters(old.pass_pipeline)[0]
    if old.workgroup_size and (kernel.report.contraction or lowering not in _ANY_SIZE):
        raise StepError(
            FAILURE_KIND_COMPILE,
            f"the export {kernel.name} states a workgroup of {_text(size)}, but its lowering is laid out for "
            f"{_text(_padded(old.workgroup_size))}; leave the size out, or put it in a `compilation_info`",
        )
    function.attributes["translation_info"] = iree_codegen.TranslationInfoAttr.get(
        old.pass_pipeline, old.codegen_spec, list(size), old.subgroup_size or None, old.configuration
    )


def _translation(function: ir.Operation) -> iree_codegen.TranslationInfoAttr:
    if "translation_info" in function.attributes:
        return iree_codegen.TranslationInfoAttr(function.attributes["translation_info"])
    return iree_codegen.TranslationInfoAttr.get(ir.Attribute.parse("#iree_codegen.no_pipeline"))


def _check_limits(size: Size, kernel: Kernel, build: Build) -> None:
    limits = iree_gpu.TargetInfo.get_gpu_target_info(build.variant.attributes["target"])
    threads = [(prod(size), limits.max_thread_count_per_workgroup, "")]
    threads += zip(size, limits.max_workgroup_sizes, (f" along {axis}" for axis in AXES), strict=False)
    for asked, allowed, where in threads:
        if not 1 <= asked <= allowed:
            raise StepError(
                FAILURE_KIND_COMPILE,
                f"{kernel.name} has a workgroup of {_text(size)}, which is {asked} threads{where}; "
                f"{build.target.name} allows 1 to {allowed}",
            )


def _check_same(kernel: Kernel, place: str, size: Size) -> None:
    if size != kernel.size:
        raise StepError(
            FAILURE_KIND_COMPILE,
            f"{kernel.name} was compiled for a workgroup of {_text(kernel.size)}, but {place} says "
            f"{_text(size) or 'nothing'}",
        )


def _padded(size: Sequence[int]) -> Size:
    return (*size, 1, 1, 1)[: max(len(size), len(AXES))]


def _text(size: Size) -> str:
    return "x".join(map(str, size))
