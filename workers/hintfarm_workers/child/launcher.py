"""The worker's side of the fork server: starts it, sends it steps, and enforces their limits."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from hintfarm_core.errors import Error
from hintfarm_core.text import plain
from hintfarm_core.v1 import compile_pb2
from hintfarm_core.v1.compile_pb2 import Failure, TargetResult
from hintfarm_core.v1.step_pb2 import Outcome, Task
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_pipelines.workspace import Workspace
from hintfarm_workers.child import failures
from hintfarm_workers.child.disk import check_disk
from hintfarm_workers.child.files import OUTCOME, TASK, folder_bytes, read_file
from hintfarm_workers.child.limits import ChildLimits

# READY identifies the toolchain that the fork server has loaded.
READY, NEXT, STOP = COMPILER.SerializeToString(), b"next", b"stop"
PACKET_BYTES = 8192

_POLL_SECONDS = 0.1
_START_SECONDS = 120
_STOP_SECONDS = 5
# A step is retried when its process is killed or frozen from outside. After a crash it runs
# once more only if it asks for that.
_ATTEMPTS = 3


class OutdatedError(Error):
    """A restarted fork server loaded different code, so its binaries would be cached under wrong keys."""


class _Killed(Exception):
    """The fork server or its child was killed or frozen from outside."""


class _Aborted(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Launcher:
    """Runs one step at a time. Its processes end when it is closed or its owner dies."""

    def __init__(self, limits: ChildLimits, scratch: Path) -> None:
        self._limits = limits
        self._scratch = scratch
        # The folder of a child that waits for its next step.
        self._waiting_in: Path | None = None
        self._start()

    def run(
        self, task: Task, folder: Path, timeout_seconds: float, stop: Callable[[], bool] = lambda: False
    ) -> Outcome:
        """Run a step on the blobs in `folder`. A crash or an exceeded limit is returned as a failure.

        A child that `is_waiting` runs it, if the folder is the same. Raises DiskFullError.
        """
        outcome = self._run(task, folder, timeout_seconds, stop)
        # Whatever the outcome: a write that failed can also have turned an attempt into a fallback.
        check_disk(folder, failures.met_full_disk(folder, outcome))
        for failure in (outcome.result.failure, *(kernel.failure for kernel in outcome.result.kernels)):
            if failure.kind:
                # It may quote any name or text of the source.
                failure.message = plain(failure.message)
        return outcome

    @property
    def is_waiting(self) -> bool:
        """Say whether the last step's child offers to compile that step's one kernel, and to link it."""
        return self._waiting_in is not None

    def dismiss(self) -> None:
        """End a child that waits."""
        if self._waiting_in:
            self._waiting_in = None
            with suppress(ConnectionError):
                self._channel.send(STOP)

    def _run(self, task: Task, folder: Path, timeout_seconds: float, stop: Callable[[], bool]) -> Outcome:
        (folder / TASK).write_bytes(task.SerializeToString())
        for _ in range(_ATTEMPTS):
            try:
                return self._attempt(folder, timeout_seconds, stop)
            except _Aborted as aborted:
                self._stop_child()
                return _failed(aborted.failure)
            except (_Killed, ConnectionError):
                self._restart()
        what = f"was killed {_ATTEMPTS} times, perhaps by the kernel for want of memory, or could not start"
        return _failed(failures.stopped(folder, compile_pb2.FAILURE_KIND_CRASH, what))

    def close(self) -> None:
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            # A running server kills its child's process group and exits.
            self._server.wait(1 if self._ready else 0)
        self._server.kill()
        self._server.wait()

    def _start(self) -> None:
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._ready = False
        self._waiting_in = None
        arguments = map(str, (self._limits.memory_bytes, self._limits.output_bytes))
        # A new program and not a fork, so that neither the worker's environment nor its memory, with
        # Redis's password in both, reaches a child. No threads: they would not survive the forks.
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        environment |= {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "IREE_COMPILER_TASK_COUNT": "1"}
        environment |= {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.fork_server", *arguments],
                stdin=theirs.fileno(),
                cwd=self._scratch,
                env=environment,
                # Ctrl-C is for the worker, which decides whether the step may finish.
                start_new_session=True,
            )

    def _restart(self) -> None:
        # A server that saw its channel close would remove the folder of the step that is to run again.
        self._server.kill()
        self.close()
        self._start()

    def _attempt(self, folder: Path, timeout_seconds: float, stop: Callable[[], bool]) -> Outcome:
        if not self._ready:
            handshake = self._receive(_START_SECONDS)
            if handshake is None:
                raise _Killed
            if handshake != READY:
                self._restart()
                raise OutdatedError("hintfarm or IREE has changed on disk since this process started")
            self._ready = True
        deadline, room = time.monotonic() + timeout_seconds, folder_bytes(folder) + self._limits.output_bytes

        def answer() -> Any:
            self._channel.send(NEXT if self._waiting_in == folder else os.fsencode(folder.absolute()))
            self._waiting_in = None
            while (packet := self._receive(min(_POLL_SECONDS, deadline - time.monotonic()))) is None:
                if stop():
                    raise _Aborted(Failure(kind=compile_pb2.FAILURE_KIND_CANCELLED, message="cancelled"))
                if time.monotonic() >= deadline:
                    what = f"was stopped at the time limit of {timeout_seconds:g} s"
                    raise _Aborted(failures.stopped(folder, compile_pb2.FAILURE_KIND_TIMEOUT, what))
                if folder_bytes(folder) > room:
                    raise _Aborted(failures.past_output_limit(folder, self._limits))
            ending = json.loads(packet)
            if isinstance(ending, list) and -ending[0] in (signal.SIGKILL, signal.SIGTERM):
                raise _Killed
            return ending

        if isinstance(ending := answer(), list) and Workspace(folder).unprotected.exists():
            ending = answer()
        if isinstance(ending, list):
            return _failed(failures.died(folder, ending[0], ending[1], self._limits))
        self._waiting_in = folder if ending else None
        return self._outcome(folder)

    def _outcome(self, folder: Path) -> Outcome:
        with suppress(OSError, DecodeError):
            outcome = Outcome.FromString(read_file(folder / OUTCOME, self._limits.output_bytes))
            if failures.ran_out_of_memory(outcome.result.failure):
                return _failed(failures.past_memory_limit(folder, self._limits))
            if outcome.WhichOneof("outcome"):
                return outcome
        return _failed(failures.stopped(folder, compile_pb2.FAILURE_KIND_CRASH, "left no readable outcome"))

    def _receive(self, seconds: float) -> bytes | None:
        poller = select.poll()
        poller.register(self._channel, select.POLLIN)
        if poller.poll(max(seconds, 0) * 1000):
            if packet := self._channel.recv(PACKET_BYTES):
                return packet
            raise _Killed
        if os.waitid(os.P_PID, self._server.pid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT):
            raise _Killed
        return None

    def _stop_child(self) -> None:
        with suppress(_Killed, ConnectionError):
            self._channel.send(STOP)
            # A child that has just begun to wait takes the STOP too.
            if self._receive(_STOP_SECONDS) is not None:
                return
        self._restart()


def _failed(failure: Failure) -> Outcome:
    return Outcome(result=TargetResult(failure=failure))
