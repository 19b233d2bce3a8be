"""Pins a finished build's artifacts and reports on the farm."""

from pathlib import Path

from hintfarm._build.entries import LOCK_FILE
from hintfarm._build.lock import read_lock
from hintfarm._client import Client
from hintfarm._saved import read_result


def pin_build(client: Client, root: Path, name: str) -> int:
    """Pin what the folder's lock file lists, and count the files."""
    outputs = {root / each.folder: each.farm_artifacts for each in read_lock(root / LOCK_FILE)}
    files = [folder / file for folder, names in outputs.items() for file in names]
    client.pin(name, files, results=(read_result(*each).proto for each in outputs.items()))
    return len(files)
