"""A process that loads the compiler once and forks a child for each step.

It never reads a job's files, so no caller's data and no flag passes from one child to the next. It talks
to its Launcher over standard input, a packet socket:

    to the server     a job's folder for a new child; NEXT for a child that waits; STOP to end a child
    to the launcher   READY once; then for each step, JSON: how its child died, or else whether it waits
"""

import gc
import itertools
import json
import os
import select
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from hintfarm_workers import confinement
from hintfarm_workers.child import step_process
from hintfarm_workers.child.launcher import NEXT, PACKET_BYTES, READY, STOP
from hintfarm_workers.child.limits import ChildLimits

_FROZEN_CHECK_SECONDS = 1.0
_FINISHED, _WAITS = b".", b"+"


class _Child:
    """A child process. It is forked before its job and reaped during the next, to hide both latencies."""

    def __init__(self, limits: ChildLimits) -> None:
        job, self._job = os.pipe()
        self._ended, alive = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _child_main(job, alive, limits)
        os.close(job)
        os.close(alive)

    def begin(self, packet: bytes) -> None:
        # `wait` detects a child that was killed while it was idle.
        with suppress(BrokenPipeError):
            os.write(self._job, packet)

    def wait(self, channel: socket.socket) -> bytes:
        """Wait for _FINISHED or _WAITS. Nothing means that it has died, or must be killed."""
        while True:
            ready, _, _ = select.select([channel.fileno(), self._ended], [], [], _FROZEN_CHECK_SECONDS)
            if self._ended in ready:
                return os.read(self._ended, 1)
            if ready:
                _receive(channel)
                return b""
            if os.waitid(os.P_PID, self._pid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT):
                return os.read(self._ended, 1) if select.select([self._ended], [], [], 0)[0] else b""

    def kill(self) -> None:
        os.close(self._job)
        os.close(self._ended)
        os.kill(self._pid, signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)

    def reap(self) -> tuple[int, int]:
        """Wait for the process, and return its exit code and peak memory in bytes."""
        _, status, usage = os.wait4(self._pid, 0)
        return os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024


def serve(channel: socket.socket, limits: ChildLimits) -> None:
    # A garbage collection in a child would copy every page that holds one of these objects.
    gc.freeze()
    spare, last = _Child(limits), None
    channel.send(READY)
    packet = _receive(channel)
    while True:
        if packet == STOP:
            # The child finished just before the launcher sent this.
            packet = _receive(channel)
            continue
        spare.begin(packet)
        child, spare = spare, _Child(limits)
        if last:
            last.reap()
        folder, last = packet, child
        try:
            try:
                while (answer := child.wait(channel)) == _WAITS:
                    channel.send(json.dumps(True).encode())
                    if (packet := _receive(channel)) != NEXT:
                        break
                    child.begin(NEXT)
            finally:
                child.kill()
            if answer == _WAITS:
                continue
            last = child if answer else None
            channel.send(json.dumps(False if answer else child.reap()).encode())
        except ConnectionError:
            # The worker was killed, and cannot remove the job's folder itself.
            with suppress(ChildProcessError):
                child.reap()
            shutil.rmtree(os.fsdecode(folder), ignore_errors=True)
            return
        packet = _receive(channel)


def _receive(channel: socket.socket) -> bytes:
    if packet := channel.recv(PACKET_BYTES):
        return packet
    raise ConnectionError


def _child_main(job: int, alive: int, limits: ChildLimits) -> NoReturn:
    try:
        confinement.end_with_parent(signal.SIGKILL)
        # Close every descriptor that leads to the launcher or to the previous child.
        os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
        kept = sorted([sys.stderr.fileno(), job, alive, os.sysconf("SC_OPEN_MAX")])
        for below, above in itertools.pairwise(kept):
            os.closerange(below + 1, above)

        def wait_for_next() -> bool:
            os.write(alive, _WAITS)
            return bool(os.read(job, PACKET_BYTES))

        if folder := os.read(job, PACKET_BYTES):
            step_process.run(Path(os.fsdecode(folder)), limits, wait_for_next)
            os.write(alive, _FINISHED)
        os._exit(0)
    except BaseException as error:
        print("".join(traceback.format_exception_only(error)), file=sys.stderr, flush=True)
    finally:
        os._exit(1)


if __name__ == "__main__":
    with suppress(ConnectionError):
        serve(socket.socket(fileno=sys.stdin.fileno()), ChildLimits(*map(int, sys.argv[1:])))
    # IREE's own shut-down is slow, and there is nothing to save.
    os._exit(0)
