"""Lists the input and output blobs of a step."""

from hintfarm_core.request import step_inputs
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.step_pb2 import Outcome, Task


def task_inputs(task: Task) -> list[Digest]:
    """Return every blob that must be in a step's folder before it runs."""
    return [*step_inputs(task.step), *(each.digest for result in task.needed for each in result.artifacts)]


def outcome_blobs(outcome: Outcome) -> list[Digest]:
    """Return every blob that must be kept from a step's folder after it has run."""
    steps = (*outcome.needs.steps, outcome.needs.then)
    artifacts = [artifact.digest for artifact in outcome.result.artifacts]
    return [*artifacts, *(digest for step in steps for digest in step_inputs(step))]
