"""Uses the workgroup size that the source states, and checks it against the target and the binary."""

from collections.abc import Sequence
from math import prod

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from hintfarm_core.targets import ROCDL
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_core.warning_codes import warning
from hintfarm_pipelines.analysis.integers import AXES
from hintfarm_pipelines.analysis.races import threads_may_race
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import dispatches, targets
from hintfarm_pipelines.iree.attributes import fits_any_size, is_untiled, no_pipeline
from hintfarm_pipelines.iree.executable import dispatch_configs
from hintfarm_pipelines.kernel.build import Build, Kernel

Size = tuple[int, ...]
_CROSS_LANE = ("GroupNonUniform", "CooperativeMatrix")


def stated_size(export: ir.Operation) -> Size | None:
    if "workgroup_size" not in export.attributes:
        return None
    return _padded([each.value for each in export.attributes["workgroup_size"]])


def settle_sizes(build: Build) -> None:
    """Apply a size on the export. IREE ignores it, and silently gives a hand-written kernel 1x1x1."""
    for kernel, export, function in build.each_kernel():
        stated = stated_size(export)
        chosen = _padded(_translation(function).workgroup_size)
        if stated is not None and stated != chosen:
            if build.rewrites:
                _use(stated, function, kernel, build)
                chosen = stated
            else:
                finding = f"the export states a workgroup of {_text(stated)}, and IREE compiled it for "
                kernel.report.warnings.append(warning("workgroup-size-ignored", finding + _text(chosen)))
        kernel.size = chosen
        _check_limits(chosen, kernel, build)


def avoid_races(build: Build) -> None:
    """Give a kernel workgroups of one thread, if more would race."""
    for _, export, function in build.each_kernel() if build.rewrites else ():
        if build.target.backend == ROCDL:
            # Every thread makes the whole of a top-k, in place.
            races = dispatches.has_top_k(function) and fits_any_size(_translation(function))
        else:
            races = is_untiled(function) and threads_may_race(function)
        if races and stated_size(export) is None:
            _resize(function, (1, 1, 1))


def read_sizes(build: Build) -> None:
    """Read the sizes that the lowering ended with. A transform script can set them as late as this."""
    for kernel, _, function in build.each_kernel():
        config = dispatch_configs(function)[0].attributes
        kernel.size = _padded(config["workgroup_size"])
        kernel.report.subgroup_size = config["subgroup_size"].value if "subgroup_size" in config else 0
        kernel.assumed_subgroup_size = min(targets.limits(build.executable.target).subgroup_size_choices)
        _check_limits(kernel.size, kernel, build)


def check_exports(build: Build) -> None:
    for kernel, export, _ in build.each_kernel():
        _check_same(kernel, "its export", stated_size(export) or ())


def state_subgroup_sizes(build: Build) -> None:
    """Report the size that IREE assumed, but did not state, for SPIR-V that works across a subgroup."""
    for kernel in build.kernels:
        report = kernel.report
        if not report.subgroup_size and any(
            each.startswith(_CROSS_LANE) for each in report.spirv.capabilities
        ):
            report.subgroup_size = kernel.assumed_subgroup_size


def shrink(function: ir.Operation, target: ir.Attribute) -> None:
    """Halve a configured workgroup until the target allows it, if its lowering is right for any size."""
    translation, limits = _translation(function), targets.limits(target)
    if translation.workgroup_size and fits_any_size(translation):
        size = list(map(min, _padded(translation.workgroup_size), limits.max_workgroup_sizes))
        # Neighbours along x read neighbouring elements, so x goes last.
        for axis in reversed(range(len(size))):
            while size[axis] > 1 and prod(size) > limits.max_thread_count_per_workgroup:
                size[axis] //= 2
        _resize(function, size)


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
    if old.workgroup_size and (kernel.report.contraction or not fits_any_size(old)):
        raise StepError(
            FAILURE_KIND_COMPILE,
            f"the export {kernel.name} states a workgroup of {_text(size)}, but its lowering is laid out for "
            f"{_text(_padded(old.workgroup_size))}; leave the size out, or put it in a `compilation_info`",
        )
    _resize(function, size)


def _resize(function: ir.Operation, size: Sequence[int]) -> None:
    old = _translation(function)
    function.attributes["translation_info"] = iree_codegen.TranslationInfoAttr.get(
        old.pass_pipeline, old.codegen_spec, list(size), old.subgroup_size or None, old.configuration
    )


def _translation(function: ir.Operation) -> iree_codegen.TranslationInfoAttr:
    if "translation_info" in function.attributes:
        return iree_codegen.TranslationInfoAttr(function.attributes["translation_info"])
    return no_pipeline()


def _check_limits(size: Size, kernel: Kernel, build: Build) -> None:
    limits = targets.limits(build.executable.target)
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
