"""Pins a finished build's artifacts on the farm."""

from pathlib import Path

from hintfarm._build.entries import LOCK_FILE
from hintfarm._build.lock import read_lock
from hintfarm._client import Client
from hintfarm._models.weights import WEIGHTS_FILE


def pin_build(client: Client, root: Path, name: str) -> int:
    """Pin what the folder's lock file lists, and count the files. A model's weights never go to a farm."""
    files = [
        root / record.folder / file
        for record in read_lock(root / LOCK_FILE)
        for file in record.artifacts
        if file != WEIGHTS_FILE
    ]
    client.pin(name, files)
    return len(files)
