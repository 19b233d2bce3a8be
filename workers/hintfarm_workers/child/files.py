"""The files of a job's folder, read as what they are: the output of a process that is not trusted."""

import os
from contextlib import suppress
from pathlib import Path

from hintfarm_core.content import check_digest, digest_of
from hintfarm_core.v1.blob_pb2 import Digest

TASK = "task"
OUTCOME = "outcome"
STDERR = "stderr"


def read_file(path: Path, limit: int) -> bytes:
    """Up to `limit` bytes of a file. Follows no link and waits for no pipe."""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size))


def read_blob(folder: Path, digest: Digest) -> bytes:
    """A blob that a step named. Raises OSError or ValueError if it is not what the digest says."""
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
