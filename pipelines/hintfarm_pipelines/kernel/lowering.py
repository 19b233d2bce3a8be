"""IREE's own lowering, cut in two where the code is loops, ids and hints."""

from iree.compiler import ir
from iree.compiler.dialects import iree_codegen

from hintfarm_core.targets import ROCDL
from hintfarm_pipelines.kernel.build import Build


def configure(build: Build) -> None:
    """Choose tile and workgroup sizes. This can add exports that are specialised for some shapes."""
    build.driver.run_phases(build.module, "executable-sources", "executable-configurations")


def lower_to_loops(build: Build) -> None:
    if build.target.backend == ROCDL:
        build.run_on_code("iree-codegen-llvmgpu-rocdl-lowering-pipeline{include-llvm-lowering=false}")
    else:
        build.run_on_code("iree-codegen-linalg-to-spirv-pipeline{include-spirv-lowering=false}")


def lower_to_target(build: Build) -> None:
    """Go on to the LLVM or SPIR-V dialect, and move sizes and counts to the exports."""
    if build.target.backend == ROCDL:
        build.run_on_code("iree-codegen-lower-to-rocm-gpu")
        build.run_on_variant("iree-codegen-translation-postprocessing-pipeline")
    else:
        _mark_as_lowered(build)
        build.driver.run_phases(build.module, "executable-configurations", "executable-targets")


def _mark_as_lowered(build: Build) -> None:
    """Make the whole SPIR-V pipeline skip its first half, as the second has no name of its own.

    The sizes must be repeated here: without them the workgroup silently becomes 1x1x1.
    """
    functions = build.functions()
    for kernel in build.kernels:
        functions[kernel.name].attributes["translation_info"] = iree_codegen.TranslationInfoAttr.get(
            ir.Attribute.parse("#iree_codegen.no_pipeline"),
            workgroup_size=list(kernel.size),
            subgroup_size=kernel.report.subgroup_size or None,
        )
