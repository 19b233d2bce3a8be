"""Turns translated IR into artifacts."""

from iree.compiler import ir

from hintfarm_core.targets import ROCDL
from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE, CompileOptions
from hintfarm_pipelines import binaries
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.driver import bytecode
from hintfarm_pipelines.iree.flags import dump_flags
from hintfarm_pipelines.iree.operations import symbol, terminator
from hintfarm_pipelines.kernel.build import Build
from hintfarm_pipelines.workspace import LINKABLE, Workspace


def output_flags(workspace: Workspace, options: CompileOptions) -> list[str]:
    """Make IREE's serialiser leave its files where `add_binary` and `add_listings` look for them."""
    listings = workspace.scratch / "intermediates" if options.intermediates else None
    return dump_flags(workspace.scratch / "binaries", listings)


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
    build.passes.serialize()
    # For SPIR-V there is one copy of the same module for each entry point.
    dumped = min((build.workspace.scratch / "binaries").glob("*"), default=None)
    if dumped is None:
        raise StepError(
            FAILURE_KIND_COMPILE,
            "IREE could not write the binary, which it names after the executable and its export; together "
            "their names must make a file name of at most 255 bytes",
        )
    build.binary = binaries.finish(build.target, dumped.read_bytes())
    if build.target.backend == ROCDL:
        name = _add(build, ".hsaco", blob_pb2.ARTIFACT_KIND_HSACO, build.binary)
    else:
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
