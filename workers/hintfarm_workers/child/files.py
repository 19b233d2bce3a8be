"""Reads the files in a job's folder, which an untrusted process has written."""

import os
from contextlib import suppress
from pathlib import Path

from hintfarm_core.content import check_digest, digest_of
from hintfarm_core.v1.blob_pb2 import Digest

TASK = "task"
OUTCOME = "outcome"
STDERR = "stderr"


def read_file(path: Path, limit: int) -> bytes:
    """Read up to `limit` bytes of a file, without following a symlink or blocking on a pipe."""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size))


def read_blob(folder: Path, digest: Digest) -> bytes:
    """Read a blob that a step wrote. Raises OSError, or ValueError if it does not match its digest."""
    data = read_file(folder / check_digest(digest).sha256, digest.size)
    if digest_of(data) != digest:
        raise ValueError(f"the step's output does not match its digest {digest.sha256}")
    return data


def folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            # The compiler removes its temporary files while this runs.
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total
