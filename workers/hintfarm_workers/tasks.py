"""Defines a Celery task for each kind of step, and turns a claim into a message for one."""

from typing import Any

from celery import Celery
from celery.exceptions import Ignore
from celery.worker.request import Request
from kombu import Connection, Queue

from hintfarm_core.v1.step_pb2 import STEP_KIND_KERNEL, Step, StepKind
from hintfarm_store.claims import Claim
from hintfarm_store.keys import kind_name
from hintfarm_workers.child import OutdatedError
from hintfarm_workers.slot import UnfitError

_CLAIM = "hintfarm_claim"


class StepRequest(Request):  # type: ignore[misc]
    """Follows a task in the main process, and tells the dispatcher when its slot is free."""

    def on_accepted(self, pid: int, time_accepted: float) -> None:
        self.app.node.unstarted.discard(self.id)
        super().on_accepted(pid, time_accepted)

    def on_failure(self, exc_info: Any, *arguments: Any, **keywords: Any) -> None:
        error = getattr(exc_info.exception, "exc", exc_info.exception)
        if isinstance(error, UnfitError | OutdatedError):
            unfit = error if isinstance(error, UnfitError) else UnfitError(str(error))
            self.app.node.tell(self.app.node.dispatcher.note_unfit, unfit)
        super().on_failure(exc_info, *arguments, **keywords)
        self.app.node.end_task(self.id)

    def acknowledge(self) -> None:
        # With `task_acks_late`, this is where a task ends that has succeeded or was revoked.
        super().acknowledge()
        self.app.node.end_task(self.id)


def define_tasks(app: Celery) -> None:
    def run_step(task: Any, **_shown: str) -> str:
        if (claim := task.request.get(_CLAIM)) is None:
            # Only a lease gives the right to run a step.
            raise Ignore
        return str(task.app.node.slot.serve(claim))

    for kind in StepKind.values()[1:]:
        options = {
            "bind": True,
            "shared": False,
            "Request": StepRequest,
            "throws": (UnfitError, OutdatedError),
        }
        app.task(name=_task_name(Step(kind=kind)), **options)(run_step)


class Messages:
    """Passes each task through a queue in memory. In Redis it would be refused whenever Redis is full."""

    def __init__(self, app: Celery) -> None:
        self._app = app
        channel = Connection("memory://").channel()
        self._producer = app.amqp.Producer(channel)
        self._queue = Queue("steps")(channel)

    def message_for(self, claim: Claim) -> Any:
        step = claim.task.step
        shown = {"job": claim.job, "kind": kind_name(step), "target": step.target}
        shown |= {"source": claim.source, "tenant": claim.tenant}
        shown |= {"kernel": step.label} if step.kind == STEP_KIND_KERNEL else {}
        route = {"producer": self._producer, "queue": self._queue}
        task = self._app.tasks[_task_name(step)]
        task.apply_async(kwargs=shown, task_id=claim.token, headers={_CLAIM: claim}, **route)
        return self._queue.get(no_ack=False)


def _task_name(step: Step) -> str:
    return f"hintfarm.{kind_name(step)}"
