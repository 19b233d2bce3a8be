"""Starts, replaces and stops the private farm on behalf of a caller."""

import fcntl
import hashlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from hintfarm._local_farm.directory import FarmDirectory
from hintfarm_core.errors import UnavailableError

_SERVER_PACKAGES = ("hintfarm_gateway", "hintfarm_pipelines", "hintfarm_store", "hintfarm_workers")
# The settings of gateway and worker that the private farm takes from its caller's environment.
_SETTINGS = tuple(
    f"HINTFARM_{name}"
    for name in (
        *("BLOB_STORE_SIZE", "CACHE_SIZE", "DEFAULT_TIMEOUT", "EXIT_WHEN_IDLE", "LOG_LEVEL"),
        *("MAX_TIMEOUT", "MEMORY_LIMIT", "OUTPUT_LIMIT", "SLOTS"),
    )
)
READY = "ready"

_STOP_SECONDS = 20


class NoRedisError(UnavailableError):
    """Redis is not installed, so this machine can compile but cannot run a farm."""


def ensure_running(directory: FarmDirectory, *, replace: bool = True) -> None:
    """Start the farm unless it runs. With `replace`, restart one that has other code or settings."""
    wanted = fingerprint()
    directory.prepare()

    def usable() -> bool:
        serving = directory.running_fingerprint()
        return serving == wanted if replace else serving is not None

    is_usable = usable()
    # A farm that runs serves its hits on a full disk too. Without `replace`, a call has just failed.
    if not (is_usable and replace):
        directory.check_disk()
    if is_usable:
        return
    with _caller_lock(directory):
        # The farm may be shutting down, or restarting its gateway.
        _wait(
            lambda: directory.running_fingerprint() is not None or directory.supervisor_pid() is None,
            _STOP_SECONDS,
        )
        if not usable():
            find_redis()
            _stop(directory)
            _start(directory)


def stop(directory: FarmDirectory) -> bool:
    """Stop the farm, and return whether it was running."""
    if not directory.folder.is_dir():
        return False
    with _caller_lock(directory):
        return _stop(directory)


def fingerprint() -> str:
    """Hash the installed code, the compiler and the settings. It runs often, so it opens no file."""
    parts: list[object] = [[os.environ.get(name) for name in _SETTINGS]]
    for package in ("hintfarm", "hintfarm_cli", "hintfarm_core", *_SERVER_PACKAGES, "iree"):
        spec = find_spec(package)
        if spec is None:
            raise UnavailableError(
                "no server is named, and only the client is installed; "
                "set HINTFARM_SERVER, or install hintfarm in place of hintfarm-client for a private farm"
            )
        for folder in spec.submodule_search_locations or ():
            # Installing another compiler replaces all of its files, so one folder of it is enough.
            files = _sources(f"{folder}/compiler", deep=False) if package == "iree" else _sources(folder)
            parts.append((folder, sorted(files)))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def find_redis() -> str:
    import shutil

    # An environment's own programs lie beside its Python, and are on PATH only once it is activated.
    folders = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    for name in ("redis-server", "valkey-server"):
        if program := shutil.which(name, path=folders):
            return str(Path(program).absolute())
    raise NoRedisError("no redis-server or valkey-server on PATH")


def _sources(folder: str, *, deep: bool = True) -> Iterator[tuple[str, int, int]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                status = entry.stat()
                yield entry.name, status.st_mtime_ns, status.st_size
            elif deep and entry.name != "__pycache__" and entry.is_dir():
                yield from _sources(entry.path)


@contextmanager
def _caller_lock(directory: FarmDirectory) -> Iterator[None]:
    """Let only one caller at a time start or stop the farm."""
    with (directory.folder / "callers.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _start(directory: FarmDirectory) -> None:
    import subprocess

    environment = {k: v for k, v in os.environ.items() if k in _SETTINGS or not k.startswith("HINTFARM_")}
    with suppress(FileNotFoundError):
        directory.log.replace(directory.log.with_suffix(".log.1"))
    with directory.log.open("ab") as log:
        answer = subprocess.run(
            [sys.executable, "-P", "-m", "hintfarm_cli.local_farm", directory.folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            start_new_session=True,
        ).stdout.decode()
    if answer.strip() != READY:
        last_lines = directory.log.read_text(errors="replace").strip().splitlines()[-4:]
        cause = answer.strip() or "its supervisor ended"
        raise UnavailableError(
            "\n  ".join([f"the private farm did not start: {cause}; {directory.log} ends:", *last_lines])
        )


def _stop(directory: FarmDirectory) -> bool:
    pid = directory.supervisor_pid()
    if pid is None:
        return False
    if pid == 0:
        raise UnavailableError(
            f"another machine or container runs the farm in {directory.folder}; set HINTFARM_HOME"
        )
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
        os.kill(pid, signal.SIGCONT)
        if not _wait(lambda: directory.supervisor_pid() != pid, _STOP_SECONDS):
            # Its children die with it.
            os.kill(pid, signal.SIGKILL)
            _wait(lambda: directory.supervisor_pid() != pid, _STOP_SECONDS)
    return True


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    end = time.monotonic() + seconds
    while not (held := condition()) and time.monotonic() < end:
        time.sleep(0.02)
    return held
