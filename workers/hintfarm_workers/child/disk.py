"""Tells a full scratch disk from a fault of the job that met it."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hintfarm_core.errors import UnavailableError
from hintfarm_core.limits import FREE_DISK_BYTES
from hintfarm_workers.child.files import folder_bytes

FULL = (errno.ENOSPC, errno.EDQUOT)
# The disk has gone, or cannot be written.
_BROKEN = (errno.EROFS, errno.EIO, errno.ENOENT, errno.EACCES, errno.ESTALE)


class DiskFullError(UnavailableError):
    """The scratch disk takes no more. `used_bytes` is what the job's folder held by then."""

    def __init__(self, message: str, used_bytes: int = 0) -> None:
        super().__init__(message)
        self.used_bytes = used_bytes


def check_disk(folder: Path, write_failed: bool = False, needed_bytes: int = 0) -> None:
    """Raise DiskFullError unless the folder's disk has room. A source may only claim that a write failed."""
    with disk_errors(folder):
        disk = os.statvfs(folder)
        free = disk.f_bavail * disk.f_frsize
        if free < FREE_DISK_BYTES + needed_bytes or (disk.f_files and disk.f_favail < 100):
            raise OSError(errno.ENOSPC, f"it is full, with {free // 2**20} MiB free")
        if write_failed:
            # A quota does not show in the free space.
            with tempfile.TemporaryFile(dir=folder) as probe:
                os.posix_fallocate(probe.fileno(), 0, FREE_DISK_BYTES + folder_bytes(folder))


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    """Turn the errors that are the fault of a folder's disk into DiskFullError."""
    try:
        yield
    except OSError as error:
        if error.errno not in FULL and (error.errno not in _BROKEN or os.access(folder, os.W_OK)):
            raise
        mount = next(filter(os.path.ismount, (folder.absolute(), *folder.absolute().parents)))
        message = f"the scratch disk ({mount}) cannot be written: {error.strerror}"
        raise DiskFullError(message, folder_bytes(folder)) from error
