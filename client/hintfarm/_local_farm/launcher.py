"""Starting, replacing and stopping the private farm, from a caller's side."""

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

from hintfarm._local_farm.home import Home
from hintfarm_core.errors import UnavailableError

_SERVER_PACKAGES = ("hintfarm_gateway", "hintfarm_pipelines", "hintfarm_store", "hintfarm_workers")
# The settings of gateway and worker that the private farm takes from its caller's environment.
_SETTINGS = tuple(
    f"HINTFARM_{name}"
    for name in (
        *("CACHE_SIZE", "DEFAULT_TIMEOUT", "EXIT_WHEN_IDLE", "LOG_LEVEL"),
        *("MAX_TIMEOUT", "MEMORY_LIMIT", "OUTPUT_LIMIT", "SLOTS"),
    )
)
READY = "ready"

_STOP_SECONDS = 20


class NoRedisError(UnavailableError):
    """A farm cannot run on this machine, though its compiler can."""


def ensure_running(home: Home, *, replace: bool = True) -> None:
    """Start the farm unless it runs. With `replace`, one that runs other code or settings gives way."""
    wanted = fingerprint()
    home.prepare()

    def usable() -> bool:
        serving = home.serving()
        return serving == wanted if replace else serving is not None

    if usable():
        return
    with _turn(home):
        # It may be on its way out, or be starting its gateway again.
        _wait(lambda: home.serving() is not None or home.supervisor() is None, _STOP_SECONDS)
        if not usable():
            find_redis()
            _stop(home)
            _start(home)


def stop(home: Home) -> bool:
    """End the farm, and say whether it was running."""
    if not home.folder.is_dir():
        return False
    with _turn(home):
        return _stop(home)


def fingerprint() -> str:
    """Changes with the installed code, the compiler or a setting. Each command asks, so it opens no file."""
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
def _turn(home: Home) -> Iterator[None]:
    """Callers start and stop the farm one at a time."""
    with (home.folder / "callers.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _start(home: Home) -> None:
    import subprocess

    environment = {k: v for k, v in os.environ.items() if k in _SETTINGS or not k.startswith("HINTFARM_")}
    with suppress(FileNotFoundError):
        home.log.replace(home.log.with_suffix(".log.1"))
    with home.log.open("ab") as log:
        answer = subprocess.run(
            [sys.executable, "-P", "-m", "hintfarm_cli.local_farm", home.folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            start_new_session=True,
        ).stdout.decode()
    if answer.strip() != READY:
        last_lines = home.log.read_text(errors="replace").strip().splitlines()[-4:]
        cause = answer.strip() or "its supervisor ended"
        raise UnavailableError(
            "\n  ".join([f"the private farm did not start: {cause}; {home.log} ends:", *last_lines])
        )


def _stop(home: Home) -> bool:
    pid = home.supervisor()
    if pid is None:
        return False
    if pid == 0:
        raise UnavailableError(
            f"another machine or container runs the farm in {home.folder}; set HINTFARM_HOME"
        )
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
        os.kill(pid, signal.SIGCONT)
        if not _wait(lambda: home.supervisor() != pid, _STOP_SECONDS):
            # Its children die with it.
            os.kill(pid, signal.SIGKILL)
            _wait(lambda: home.supervisor() != pid, _STOP_SECONDS)
    return True


def _wait(condition: Callable[[], bool], seconds: float) -> bool:
    end = time.monotonic() + seconds
    while not (held := condition()) and time.monotonic() < end:
        time.sleep(0.02)
    return held
