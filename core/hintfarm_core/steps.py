"""The blobs that go into a step and come out of it."""

from hintfarm_core.request import step_inputs
from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.step_pb2 import Outcome, Task


def task_inputs(task: Task) -> list[Digest]:
    """Every blob that must lie in a step's folder before it runs."""
    return [*step_inputs(task.step), *(each.digest for result in task.needed for each in result.artifacts)]


def outcome_blobs(outcome: Outcome) -> list[Digest]:
    """Every blob that must be kept from a step's folder after it has run."""
    steps = (*outcome.needs.steps, outcome.needs.then)
    artifacts = [artifact.digest for artifact in outcome.result.artifacts]
    return [*artifacts, *(digest for step in steps for digest in step_inputs(step))]
