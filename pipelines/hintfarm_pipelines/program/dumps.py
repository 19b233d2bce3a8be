"""Makes the files that a request's flags ask for beside the module."""

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from hintfarm_core import output_flags
from hintfarm_core.v1 import blob_pb2
from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.warning_codes import warning
from hintfarm_pipelines.iree import passes
from hintfarm_pipelines.iree.driver import Driver, Phase
from hintfarm_pipelines.isolation import run_isolated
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
    # IREE can crash on a kernel that only a fast path compiles.
    dumped = run_isolated(lambda: TargetResult(artifacts=_dumps(driver, workspace, host, flags)), workspace)
    for artifact in dumped.artifacts:
        add_file(result, artifact)
    if dumped.HasField("failure"):
        finding = f"IREE cannot configure the kernels, so it has no dumps: {dumped.failure.message}"
        result.report.warnings.append(warning("dump-missing", finding))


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
