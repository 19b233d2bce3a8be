"""Runs Redis, a worker and a gateway as child processes, and restarts any that dies. None outlives it."""

import ctypes
import fcntl
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from hintfarm._local_farm.directory import FarmDirectory
from hintfarm._local_farm.launcher import find_redis
from hintfarm_core.errors import RequestError, UnavailableError
from hintfarm_core.sizes import parse_size

DEFAULT_CACHE_SIZE = "2GiB"

_START_SECONDS = 120
# The supervisor gives up on a child that exits this often within a minute.
_RESTARTS = 5
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class FarmConfig(NamedTuple):
    # HOST:PORT or unix:PATH.
    listen: str
    cache_size: str
    # Variables for the gateway and the worker.
    settings: Mapping[str, str]
    # How long each child may take to end after SIGTERM.
    grace_seconds: float
    # Its Redis holds nothing but one user's cache.
    private: bool = False


@dataclass
class _Child:
    name: str
    command: list[str]
    is_ready: Callable[[], bool]
    process: subprocess.Popen[bytes] | None = None
    starts: deque[float] = field(default_factory=lambda: deque(maxlen=_RESTARTS))


class _StopRequested(Exception):
    pass


class Supervisor:
    def __init__(self, directory: FarmDirectory, config: FarmConfig) -> None:
        self._directory, self._config = directory, config
        self._data, self._scratch = directory.folder / "redis", directory.scratch
        self._health = directory.folder / "worker.health"
        self._stop_signals = 0
        self._prctl = ctypes.CDLL(None).prctl
        self._wakeups, self._waker = socket.socketpair()
        role = [sys.executable, "-P", "-m", "hintfarm"]
        redis = f"--redis=unix://{directory.redis_socket}"
        worker = [*role, "worker", redis, f"--scratch={self._scratch}", f"--health-file={self._health}"]
        self._redis = _Child("Redis", self._redis_command(), self._redis_answers)
        self._worker = _Child("the worker", worker, self._health.exists)
        self._gateway = _Child(
            "the gateway",
            [*role, "gateway", redis, f"--listen={config.listen}"],
            lambda: _accepts(config.listen),
        )

    def run(self, on_ready: Callable[[], object]) -> None:
        """Run the farm until a signal, or until the gateway has been idle for its time."""
        self._claim_directory()
        self._prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self._listen_for_signals()
        try:
            self._start_redis()
            # A gateway that started sooner would serve, for a second, the cache of the last run's compiler.
            self._start(self._worker)
            self._start(self._gateway)
            on_ready()
            self._supervise()
        except _StopRequested:
            pass
        finally:
            self._directory.ready.unlink(missing_ok=True)
            for child in (self._gateway, self._worker, self._redis):
                self._stop(child)
            _kill_orphans()
            self._clear_directory()

    def _claim_directory(self) -> None:
        self._directory.prepare()
        self._directory.check_disk()
        try:
            # Never closed: the lock lasts as long as the process.
            fcntl.lockf(
                os.open(self._directory.lock, os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
        except (BlockingIOError, PermissionError):
            raise RequestError(
                f"a farm already runs in {self._directory.folder}; set HINTFARM_HOME to run another"
            ) from None
        self._clear_directory()
        if _accepts(self._config.listen):
            raise RequestError(f"another program listens on {self._config.listen}")

    def _clear_directory(self) -> None:
        for path in (
            self._directory.ready,
            self._directory.gateway_socket,
            self._directory.redis_socket,
            self._health,
        ):
            path.unlink(missing_ok=True)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _listen_for_signals(self) -> None:
        def count(*_: object) -> None:
            self._stop_signals += 1

        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, count)
        signal.signal(signal.SIGTERM, count)
        # Under nohup, SIGHUP must stay ignored.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, count)

    def _sleep(self, seconds: float | None) -> None:
        """Sleep until a signal comes or a child ends, at the longest for `seconds`."""
        if select.select([self._wakeups], [], [], seconds)[0]:
            self._wakeups.recv(4096)

    def _redis_command(self) -> list[str]:
        settings = {
            "port": 0,
            "unixsocket": self._directory.redis_socket,
            "unixsocketperm": 600,
            "dir": self._data,
            "appendonly": "yes",
            "save": "",
            "maxmemory": parse_size(self._config.cache_size),
            # Only cache entries have a time to live, so jobs are never evicted.
            "maxmemory-policy": "volatile-lru",
            "loglevel": "warning",
        }
        arguments = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
        return [find_redis(), *arguments]

    def _redis_answers(self) -> bool:
        """Send PING. Redis listens while it loads its data, but answers PING only afterwards."""
        with suppress(OSError), socket.socket(socket.AF_UNIX) as redis:
            redis.settimeout(1)
            redis.connect(str(self._directory.redis_socket))
            redis.sendall(b"PING\r\n")
            return redis.recv(64).startswith(b"+PONG")
        return False

    def _start_redis(self) -> None:
        had_data = self._data.exists()
        self._data.mkdir(exist_ok=True)
        try:
            self._start(self._redis)
        except UnavailableError:
            if not (had_data and self._config.private):
                raise
            print("Redis could not load the cache; starting with an empty one", file=sys.stderr, flush=True)
            self._stop(self._redis)
            shutil.rmtree(self._data)
            self._start_redis()

    def _start(self, child: _Child) -> None:
        process = self._spawn(child)
        while not child.is_ready():
            self._sleep(0.01)
            if self._stop_signals:
                raise _StopRequested
            if (status := process.poll()) is not None:
                kind = RequestError if status == 2 else UnavailableError
                raise kind(f"{child.name} ended at its start, with status {status}")
            if time.monotonic() > child.starts[-1] + _START_SECONDS:
                raise UnavailableError(f"{child.name} was not ready after {_START_SECONDS} s")

    def _spawn(self, child: _Child) -> subprocess.Popen[bytes]:
        supervisor = os.getpid()

        def die_with_supervisor() -> None:
            self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() != supervisor:
                os._exit(1)

        environment = {"HINTFARM_BLOB_STORE": str(self._directory.folder / "blobs"), **os.environ}
        environment |= self._config.settings
        environment.pop("HINTFARM_CACHE_REDIS", None)
        child.starts.append(time.monotonic())
        child.process = subprocess.Popen(
            child.command,
            stdin=subprocess.DEVNULL,
            stdout=2,
            env=environment,
            # Out of reach of Ctrl-C, so that the children end in order.
            start_new_session=True,
            preexec_fn=die_with_supervisor,
        )
        return child.process

    def _supervise(self) -> None:
        children = (self._redis, self._worker, self._gateway)
        while not self._stop_signals:
            for child in children:
                status = child.process.poll() if child.process else None
                if status is None:
                    continue
                if status == 0 and child is self._gateway:
                    return
                if len(child.starts) == _RESTARTS and time.monotonic() - child.starts[0] < 60:
                    raise UnavailableError(f"{child.name} keeps ending, last with status {status}")
                print(
                    f"{child.name} ended with status {status}; starting it again", file=sys.stderr, flush=True
                )
                self._spawn(child)
            # Reap the orphans of a killed worker, which this process has inherited.
            own = [child.process.pid for child in children if child.process]
            while (
                ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            ) and ended.si_pid not in own:
                os.waitpid(ended.si_pid, 0)
            self._sleep(None)

    def _stop(self, child: _Child) -> None:
        if child.process is None:
            return
        child.process.terminate()
        child.process.send_signal(signal.SIGCONT)
        end = time.monotonic() + self._config.grace_seconds
        # A second Ctrl-C skips the grace period.
        while (
            child.process.poll() is None and self._stop_signals < 2 and (left := end - time.monotonic()) > 0
        ):
            self._sleep(left)
        child.process.kill()
        child.process.wait()
        child.process = None


def _kill_orphans() -> None:
    """Kill the descendants whose parents have exited, which this process inherits as a subreaper."""
    import psutil

    while orphans := psutil.Process().children():
        for orphan in orphans:
            orphan.kill()
            orphan.wait()


def _accepts(address: str) -> bool:
    with suppress(OSError, ValueError):
        if address.startswith("unix:"):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(address.removeprefix("unix:"))
        else:
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]") or None, int(port)), timeout=1).close()
        return True
    return False
