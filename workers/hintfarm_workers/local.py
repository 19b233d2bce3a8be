"""Runs a compile's steps from this process, with no Redis, queue or cache."""

import os
import queue
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

from hintfarm_core.compilers import match_compiler
from hintfarm_core.content import digest_of
from hintfarm_core.errors import RequestError
from hintfarm_core.request import first_steps, inline_bytes
from hintfarm_core.steps import outcome_blobs, task_inputs
from hintfarm_core.v1.compile_pb2 import CompileRequest, CompileResponse, TargetResult
from hintfarm_core.v1.step_pb2 import Outcome, Step, Task
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_workers.child import ChildLimits, Launcher, disk_errors, read_blob

_DEFAULT_TIMEOUT_SECONDS = 600


class LocalFarm:
    """Compiles requests whose content is inline, and returns every artifact's bytes inline."""

    def __init__(self, slots: int | None = None, limits: ChildLimits | None = None) -> None:
        self._slots = slots or len(os.sched_getaffinity(0))
        self._limits = limits or ChildLimits()
        self._scratch = tempfile.TemporaryDirectory(prefix="hintfarm-")
        self._closing = threading.Event()
        # None is a slot that has no launcher yet. LIFO order reuses a launcher before it starts another.
        self._idle: queue.LifoQueue[Launcher | None] = queue.LifoQueue()
        for _ in range(self._slots):
            self._idle.put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        for launcher in [self._idle.get() for _ in range(self._slots)]:
            if launcher:
                launcher.close()
            # A thread that still waits for a slot takes this one, and finds the farm closed.
            self._idle.put(None)
        self._scratch.cleanup()

    def compile(self, request: CompileRequest) -> CompileResponse:
        steps = first_steps(request)
        pinned = steps[0].options.compiler_version
        if match_compiler(pinned, [COMPILER]) is None:
            raise RequestError(f"there is no compiler {pinned} here; available: {COMPILER.version}")
        contents = [inline_bytes(request.source), inline_bytes(request.options.tuning_spec)]
        if None in contents:
            raise RequestError("without a farm there is no store, so content cannot be sent as a digest")
        blobs = {digest_of(data).sha256: data for data in contents if data}
        results = self._finish_all(steps, blobs, request.timeout_seconds or _DEFAULT_TIMEOUT_SECONDS)
        for step, result in zip(steps, results, strict=True):
            result.target = step.target
            for artifact in () if request.omit_artifact_data else result.artifacts:
                artifact.data = blobs[artifact.digest.sha256]
        return CompileResponse(results=results)

    def _finish_all(
        self, steps: Iterable[Step], blobs: dict[str, bytes], timeout: float
    ) -> list[TargetResult]:
        pool = ThreadPoolExecutor(self._slots)
        try:
            return list(pool.map(lambda step: self._finish(step, blobs, timeout), steps))
        finally:
            # After Ctrl-C the running steps end when the farm is closed, so do not wait for them here.
            pool.shutdown(wait=False, cancel_futures=True)

    def _finish(self, step: Step, blobs: dict[str, bytes], timeout: float) -> TargetResult:
        outcome = self._run(Task(step=step), blobs, timeout)
        while outcome.HasField("needs"):
            needed = self._finish_all(outcome.needs.steps, blobs, timeout)
            outcome = self._run(Task(step=outcome.needs.then, needed=needed), blobs, timeout)
        return outcome.result

    def _run(self, task: Task, blobs: dict[str, bytes], timeout: float) -> Outcome:
        launcher = self._idle.get()
        try:
            if self._closing.is_set():
                raise InterruptedError("the local farm is closed")
            launcher = launcher or Launcher(self._limits, Path(self._scratch.name))
            scratch = Path(self._scratch.name)
            with disk_errors(scratch), tempfile.TemporaryDirectory(dir=scratch) as name:
                folder = Path(name)
                for digest in task_inputs(task):
                    (folder / digest.sha256).write_bytes(blobs[digest.sha256])
                run = partial(launcher.run, folder=folder, timeout_seconds=timeout, stop=self._closing.is_set)
                outcome = run(task)
                if launcher.is_waiting:
                    kernels = [run(Task(step=step)).result for step in outcome.needs.steps]
                    outcome = run(Task(step=outcome.needs.then, needed=kernels))
                for digest in outcome_blobs(outcome):
                    if digest.sha256 not in blobs:
                        blobs[digest.sha256] = read_blob(folder, digest)
                return outcome
        finally:
            self._idle.put(launcher)
