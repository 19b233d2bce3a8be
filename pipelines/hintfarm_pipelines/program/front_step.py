"""Reads a source as far as all targets share the work, and saves it for a later step."""

from collections.abc import Sequence

from hintfarm_core.output_flags import PARAMETERS_FILE
from hintfarm_core.v1.blob_pb2 import Artifact, Digest
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_FORBIDDEN, TargetResult
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.iree.driver import Driver, Phase, bytecode
from hintfarm_pipelines.iree.flags import process_flags, reproducer
from hintfarm_pipelines.iree.weights import WEIGHT_FLAGS, take_weights
from hintfarm_pipelines.program.export_variants import add_export_variants
from hintfarm_pipelines.program.front import run_front
from hintfarm_pipelines.program.source import Source, load_source
from hintfarm_pipelines.workspace import FLAGS_STAGE, Workspace

# The roles of what `save_source` writes.
HOST, PLAN = "host", "plan"


def run_front_step(step: Step, workspace: Workspace) -> TargetResult:
    blobs = save_source(read_source(step, workspace))
    return TargetResult(artifacts=[Artifact(name=role, digest=digest) for role, digest in blobs.items()])


def open_driver(step: Step, workspace: Workspace, own_flags: Sequence[str] = ()) -> Driver:
    workspace.reproduce = reproducer(step)
    # A flag that the compiler refuses ends the process here.
    with workspace.stage(FLAGS_STAGE):
        driver = Driver(process_flags(step), workspace.note_diagnostics, own_flags)
    workspace.stages.clear()
    return driver


def read_source(step: Step, workspace: Workspace) -> Source:
    source, outline = load_source(step, open_driver(step, workspace, WEIGHT_FLAGS), workspace)
    if source.is_program:
        run_front(source, outline)
    elif source.last_phase != Phase.END:
        raise StepError(
            FAILURE_KIND_FORBIDDEN, "--compile-to is for a program; --intermediates shows a dispatch's stages"
        )
    else:
        add_export_variants(source)
    return source


def save_source(source: Source) -> dict[str, Digest]:
    """Write what a later step needs of a source, and return the digests by role."""
    workspace = source.workspace
    with workspace.stage("save"):
        blobs = take_weights(source.driver, source.module, workspace.write_file)
        blobs[HOST] = workspace.write(bytecode(source.module))
    source.plan.report.stages.extend(workspace.stages)
    return {**blobs, **exported_parameters(workspace), PLAN: workspace.write(source.plan.SerializeToString())}


def exported_parameters(workspace: Workspace) -> dict[str, Digest]:
    """Keep the archive that `--iree-parameter-export` has had the compiler write to its working folder."""
    path = workspace.scratch / PARAMETERS_FILE
    if not path.exists():
        return {}
    with path.open("rb") as file:
        return {PARAMETERS_FILE: workspace.write_file(file)}
