"""Creates a worker's temporary folder, and removes those that killed workers left behind."""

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
    """Create a folder and lock it. The kernel releases the lock however the worker ends."""
    parent.mkdir(parents=True, exist_ok=True)
    sweep(parent)
    # The name stays hidden from `sweep` until the folder is locked.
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
