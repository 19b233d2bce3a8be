"""Refuse a dispatch that IREE would crash on, or compile to something other than what was asked for."""

from iree.compiler.dialects import iree_gpu

from hintfarm_core.targets import ROCDL
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE, FAILURE_KIND_TIED_TO_TARGET
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.kernel.build import Build, children, symbol
from hintfarm_pipelines.program.screening import outline, screen
from hintfarm_pipelines.ranges.syntax import parameters


def check_dispatch(build: Build) -> None:
    # The dispatch comes from screened IR, but IREE prints some strings so that they parse as more IR.
    screen(build.module, outline(build.module), "dispatch")
    name = symbol(build.executable)
    if next(children(build.variant, "builtin.module"), None) is None or not build.exports():
        raise StepError(FAILURE_KIND_COMPILE, f"the executable {name} has no exported code to compile")
    defined = [each for each, function in build.functions().items() if len(function.regions[0].blocks)]
    for export in build.exports():
        if export not in defined:
            raise StepError(
                FAILURE_KIND_COMPILE,
                f"the export {export} names no function; {name} has {', '.join(defined) or 'none'}",
            )
    _check_target(build)


def _check_target(build: Build) -> None:
    """IREE follows the variant's own target, and ignores the flags."""
    target = build.variant.attributes["target"]
    backend = parameters(target)[0].strip('"')
    # A Vulkan architecture has several names, such as ampere and sm_80, so only its backend is compared.
    found = iree_gpu.TargetInfo.get_gpu_target_info(target).arch if backend == "rocm" else backend
    if found != (build.target.architecture if build.target.backend == ROCDL else "vulkan-spirv"):
        raise StepError(
            FAILURE_KIND_TIED_TO_TARGET,
            f"{symbol(build.executable)} is for {found}, not for {build.target.name}",
        )
