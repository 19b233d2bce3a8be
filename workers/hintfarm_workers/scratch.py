"""A worker's temporary folder, and those that killed workers have left."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "hintfarm-worker-"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A folder that is locked while its worker lives. The kernel drops the lock however the worker ends."""
    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    # It takes a name that `sweep` looks at only once it is locked.
    hidden = Path(tempfile.mkdtemp(prefix=f".{_PREFIX}", dir=parent)).absolute()
    with _locked(hidden):
        folder = hidden.rename(hidden.with_name(hidden.name.removeprefix(".")))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def sweep(parent: Path) -> None:
    """Remove the folders of workers that are dead."""
    for folder in parent.glob(f"{_PREFIX}*"):
        # Locked, another user's, or removed by another worker just now.
        with suppress(OSError), _locked(folder):
            shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
