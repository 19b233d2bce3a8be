"""Turns translated IR into artifacts."""

from iree.compiler import ir

from hintfarm_core.targets import ROCDL, Target
from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_pipelines import binaries
from hintfarm_pipelines.iree import flags, hal
from hintfarm_pipelines.iree.driver import bytecode
from hintfarm_pipelines.iree.operations import symbol, terminator
from hintfarm_pipelines.iree.vulkan_container import read_shader
from hintfarm_pipelines.kernel.build import Build
from hintfarm_pipelines.workspace import LINKABLE, Workspace


def output_flags(workspace: Workspace, target: Target, options: CompileOptions) -> list[str]:
    """Make IREE's serialiser leave its output where `add_binary` and `add_listings` look for it."""
    has_listings = options.intermediates and target.backend == ROCDL
    return flags.output_flags(workspace.scratch / "intermediates" if has_listings else None)


def add_linkable(build: Build) -> None:
    """Keep the translated exports without their code, for a host program to attach the binary to."""
    code = build.executable.code
    end = terminator(code.block)
    code.detach_from_parent()
    build.artifacts.append(
        build.workspace.artifact(
            LINKABLE, blob_pb2.ARTIFACT_KIND_UNSPECIFIED, bytecode(build.executable.module)
        )
    )
    ir.InsertionPoint(end).insert(code)


def add_lowered_mlir(build: Build) -> None:
    if build.options.intermediates:
        _add(build, ".mlir", blob_pb2.ARTIFACT_KIND_LOWERED_MLIR, str(build.executable.module).encode())


def add_binary(build: Build) -> None:
    """Run the backend. This uses up the variant."""
    # The backend names files after the variant.
    build.executable.variant.attributes["sym_name"] = ir.StringAttr.get("variant")
    build.passes.serialize()
    data = hal.binary_data(hal.binaries(build.executable.module)[0])
    if build.target.backend == ROCDL:
        build.binary = binaries.finish(build.target, data)
        name = _add(build, ".hsaco", blob_pb2.ARTIFACT_KIND_HSACO, build.binary)
    else:
        build.binary = binaries.finish(build.target, read_shader(data))
        name = _add(build, ".spv", blob_pb2.ARTIFACT_KIND_SPIRV, build.binary)
    build.artifacts.insert(0, build.artifacts.pop())
    for kernel in build.kernels:
        kernel.report.artifact = name


def add_listings(build: Build) -> None:
    if not build.options.intermediates or build.target.backend != ROCDL:
        return
    folder = build.workspace.scratch / "intermediates"
    _add(build, ".ll", blob_pb2.ARTIFACT_KIND_LLVM_IR, next(folder.glob("*.optimized.ll")).read_bytes())
    _add(build, ".s", blob_pb2.ARTIFACT_KIND_ASSEMBLY, next(folder.glob("*.rocmasm")).read_bytes())


def _add(build: Build, suffix: str, kind: blob_pb2.ArtifactKind.ValueType, data: bytes) -> str:
    build.artifacts.append(build.workspace.artifact(symbol(build.executable.operation) + suffix, kind, data))
    return build.artifacts[-1].name
