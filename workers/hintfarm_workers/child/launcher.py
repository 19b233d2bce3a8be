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

from google.protobuf.message import DecodeError

from hintfarm_core.errors import Error
from hintfarm_core.v1 import compile_pb2
from hintfarm_core.v1.compile_pb2 import Failure, TargetResult
from hintfarm_core.v1.step_pb2 import Outcome, Task
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_workers.child import failures
from hintfarm_workers.child.files import OUTCOME, TASK, folder_bytes, read_file
from hintfarm_workers.child.limits import ChildLimits

# READY identifies the toolchain that the fork server has loaded.
READY, STOP = COMPILER.SerializeToString(), b"stop"
PACKET_BYTES = 8192

_POLL_SECONDS = 0.1
_START_SECONDS = 120
_STOP_SECONDS = 5
# A step is retried when its process is killed or frozen from outside. A crash is never retried.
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
        self._start()

    def run(
        self, task: Task, folder: Path, timeout_seconds: float, stop: Callable[[], bool] = lambda: False
    ) -> Outcome:
        """Run a step on the blobs in `folder`. A crash or an exceeded limit is returned as a failure."""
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
        self._channel.send(os.fsencode(folder.absolute()))
        deadline = time.monotonic() + timeout_seconds
        while (answer := self._receive(min(_POLL_SECONDS, deadline - time.monotonic()))) is None:
            if stop():
                raise _Aborted(Failure(kind=compile_pb2.FAILURE_KIND_CANCELLED, message="cancelled"))
            if time.monotonic() >= deadline:
                what = f"was stopped at the time limit of {timeout_seconds:g} s"
                raise _Aborted(failures.stopped(folder, compile_pb2.FAILURE_KIND_TIMEOUT, what))
            if folder_bytes(folder) > self._limits.output_bytes:
                raise _Aborted(failures.past_output_limit(folder, self._limits))
        return self._outcome(folder, json.loads(answer))

    def _outcome(self, folder: Path, exit_info: tuple[int, int] | None) -> Outcome:
        if exit_info is not None:
            if -exit_info[0] in (signal.SIGKILL, signal.SIGTERM):
                raise _Killed
            return _failed(failures.died(folder, *exit_info, self._limits))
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
            if self._receive(_STOP_SECONDS) is not None:
                return
        self._restart()


def _failed(failure: Failure) -> Outcome:
    return Outcome(result=TargetResult(failure=failure))
