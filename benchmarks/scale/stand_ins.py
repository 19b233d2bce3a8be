"""Workers that do all that a real one does in Redis, but sleep in place of compiling.

Each has a real dispatcher and real slots, and publishes a task's three Celery events. What a step writes is
a real compile's output, with the job's source stamped on it so that no two jobs share a kernel or a blob.
"""

import asyncio
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import structlog
import uvloop

from hintfarm_core.request import SOURCE, first_steps
from hintfarm_core.v1.blob_pb2 import Content
from hintfarm_core.v1.compile_pb2 import CompileRequest
from hintfarm_core.v1.status_pb2 import WorkerStatus
from hintfarm_core.v1.step_pb2 import STEP_KIND_COMPILE, STEP_KIND_KERNEL, Outcome, Task
from hintfarm_pipelines.toolchain import COMPILER, STEP_REVISIONS
from hintfarm_pipelines.workspace import DISPATCH, Workspace
from hintfarm_store.claims import Claim, Claims
from hintfarm_store.outcomes import Outcomes
from hintfarm_store.schema import CELERY_PREFIX
from hintfarm_workers.child import ChildLimits, Launcher
from hintfarm_workers.dispatcher import Dispatcher
from hintfarm_workers.settings import Settings
from hintfarm_workers.slot import Slot
from tests.support.cli import DISPATCH as EXAMPLE

TARGET = "gfx942"
SLOTS_OF_A_WORKER = 8
# About the size of one of Celery's task events.
_EVENT = b"." * 900


class Recording:
    """The outcomes of a real compile by kind of step, and its folder."""

    def __init__(self, folder: Path) -> None:
        self.workspace, source = Workspace(folder), EXAMPLE.read_bytes()
        self.workspace.write(source)
        [step] = first_steps(CompileRequest(source=Content(data=source), targets=[TARGET]))
        launcher = Launcher(ChildLimits(), folder)
        self.first = launcher.run(Task(step=step), folder, 60)
        self.kernel = launcher.run(Task(step=self.first.needs.steps[0]), folder, 60)
        self.link = launcher.run(Task(step=self.first.needs.then, needed=[self.kernel.result]), folder, 60)
        launcher.close()


class StandInLauncher:
    is_waiting = True

    def __init__(self, recording: Recording, seconds: float) -> None:
        self._recording, self._seconds = recording, seconds

    def dismiss(self) -> None:
        pass

    def run(self, task: Task, folder: Path, _timeout: float, _stop: Callable[[], bool]) -> Outcome:
        recording, outcome = self._recording, Outcome()
        if task.step.kind == STEP_KIND_COMPILE:
            outcome.CopyFrom(recording.first)
            outcome.needs.steps[0].inputs[DISPATCH].CopyFrom(task.step.inputs[SOURCE])
        elif task.step.kind == STEP_KIND_KERNEL:
            time.sleep(self._seconds)
            outcome.CopyFrom(recording.kernel)
            workspace, stamp = Workspace(folder), task.step.inputs[DISPATCH].sha256.encode()
            for artifact in outcome.result.artifacts:
                artifact.digest.CopyFrom(workspace.write(recording.workspace.read(artifact.digest) + stamp))
        else:
            outcome.CopyFrom(recording.link)
            outcome.result.artifacts[0].digest.CopyFrom(task.needed[0].artifacts[0].digest)
        return outcome


async def work(settings: Settings, launcher: StandInLauncher) -> None:
    backend = settings.backend()
    status = WorkerStatus(name=settings.name, compiler=COMPILER, slots=settings.slots)
    claims, outcomes = Claims(backend, status), Outcomes(backend, COMPILER, STEP_REVISIONS)

    async def serve(claim: Claim) -> None:
        for _ in ("received", "started"):
            await backend.jobs.command("PUBLISH", f"{CELERY_PREFIX}events", _EVENT)
        await Slot(claims, outcomes, launcher, settings.scratch, backend.timing, bool).serve(claim)
        dispatcher.note_idle(claim.token)
        await backend.jobs.command("PUBLISH", f"{CELERY_PREFIX}events", _EVENT)

    async with asyncio.TaskGroup() as tasks:
        dispatcher = Dispatcher(
            backend, status, lambda claim: tasks.create_task(serve(claim)), settings.scratch
        )
        dispatcher.take_jobs(True)
        await dispatcher.run()


async def main(redis: str, blob_store: str, slots: str, seconds: str) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(int(slots)))
    with tempfile.TemporaryDirectory(dir=Path(blob_store).parent) as name:
        launcher = StandInLauncher(Recording(Path(name)), float(seconds))
        common = {"redis": redis, "blob_store": blob_store, "slots": SLOTS_OF_A_WORKER, "scratch": Path(name)}
        workers = range(int(slots) // SLOTS_OF_A_WORKER)
        await asyncio.gather(*(work(Settings.of(name=f"stand-in-{n}", **common), launcher) for n in workers))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
