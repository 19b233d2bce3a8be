"""Makes the files that a request's flags ask for beside the module."""

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from hintfarm_core import output_flags
from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree import passes
from hintfarm_pipelines.iree.driver import Driver, Phase
from hintfarm_pipelines.workspace import Workspace

_DUMPS = {
    output_flags.SOURCES: (blob_pb2.ARTIFACT_KIND_EXECUTABLE_SOURCE, passes.DUMP_SOURCES),
    output_flags.CONFIGURATIONS: (
        blob_pb2.ARTIFACT_KIND_EXECUTABLE_CONFIGURATION,
        passes.DUMP_CONFIGURATIONS,
    ),
    output_flags.BENCHMARKS: (blob_pb2.ARTIFACT_KIND_EXECUTABLE_BENCHMARK, passes.DUMP_BENCHMARKS),
}


def wants_dumps(flags: Sequence[str]) -> bool:
    return any(output_flags.dump_folder(name, flags) for name in _DUMPS)


def add_dumps(
    result: TargetResult, driver: Driver, workspace: Workspace, host: ir.Operation, flags: Sequence[str]
) -> None:
    """Dump a host module's executables. The configurations are IREE's own, which a tuner starts from."""
    try:
        for artifact in _dumps(driver, workspace, host.clone(ip=False).operation, flags):
            add_file(result, artifact)
    except StepError as error:
        message = f"IREE cannot configure the kernels, so it has no dumps of that: {error.failure.message}"
        result.report.warnings.add(code="dump-missing", message=message)
        driver.diagnostics.clear()


def add_file(result: TargetResult, artifact: Artifact) -> None:
    result.artifacts.append(artifact)
    result.report.files.append(artifact.name)


def phase_artifact(workspace: Workspace, module: ir.Operation) -> Artifact:
    text = module.get_asm(binary=True, assume_verified=True)
    return workspace.artifact("module.mlir", blob_pb2.ARTIFACT_KIND_PHASE_MLIR, text)


def _dumps(
    driver: Driver, workspace: Workspace, module: ir.Operation, flags: Sequence[str]
) -> Iterator[Artifact]:
    is_configured = False
    for name, (kind, dump) in _DUMPS.items():
        if output_flags.dump_folder(name, flags):
            if name != output_flags.SOURCES and not is_configured:
                driver.run_phases(module, Phase.SOURCES, Phase.CONFIGURED)
                is_configured = True
            folder = workspace.scratch / f"dumps-{kind}"
            driver.run_passes(module, dump.format(folder=folder))
            yield from (
                workspace.artifact(each.name, kind, each.read_bytes()) for each in sorted(folder.glob("*"))
            )
