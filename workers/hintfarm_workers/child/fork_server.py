"""A process that loads the compiler once and forks a child for each step.

It never reads a job's files, so no caller's data and no flag passes from one child to the next. It talks
to its Launcher over standard input, a packet socket:

    to the server     the job's folder, or STOP while a child runs
    to the launcher   READY once; then for each job, JSON: null if the outcome is written, else how it died
"""

import gc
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

from hintfarm_workers.child import step_process
from hintfarm_workers.child.launcher import PACKET_BYTES, READY, STOP
from hintfarm_workers.child.limits import ChildLimits

_FROZEN_CHECK_SECONDS = 1.0


def serve(channel: socket.socket, limits: ChildLimits) -> None:
    # A collection in a child would copy every page that holds one of these objects.
    gc.freeze()
    channel.send(READY)
    while packet := channel.recv(PACKET_BYTES):
        if packet == STOP:
            continue  # It crossed with the answer.
        folder = Path(os.fsdecode(packet))
        try:
            _run_child(channel, folder, limits)
        except ConnectionError:
            # The worker was killed, and cannot tidy up.
            shutil.rmtree(folder, ignore_errors=True)
            return


def _run_child(channel: socket.socket, folder: Path, limits: ChildLimits) -> None:
    ended, alive = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.dup2(os.open(os.devnull, os.O_RDONLY), channel.fileno())
        _be_child(folder, limits, alive)
    os.close(alive)
    try:
        finished = _wait(channel, pid, ended)
        if finished:
            # Answer first: tearing down the child's memory takes milliseconds.
            channel.send(b"null")
    finally:
        os.close(ended)
        os.kill(pid, signal.SIGKILL)
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        _, status, usage = os.wait4(pid, 0)
    if not finished:
        channel.send(json.dumps([os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024]).encode())


def _wait(channel: socket.socket, pid: int, ended: int) -> bool:
    """Wait until the child has finished (True), or has died or must be killed (False)."""
    while True:
        ready, _, _ = select.select([channel.fileno(), ended], [], [], _FROZEN_CHECK_SECONDS)
        if ended in ready:
            return bool(os.read(ended, 1))
        if ready and not channel.recv(PACKET_BYTES):
            raise ConnectionError
        if ready or os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return select.select([ended], [], [], 0)[0] != [] and bool(os.read(ended, 1))


def _be_child(folder: Path, limits: ChildLimits, alive: int) -> NoReturn:
    try:
        step_process.run(folder, limits)
        os.write(alive, b".")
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
