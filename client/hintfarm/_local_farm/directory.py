"""Locates the sockets, lock and log of a farm that runs on this machine."""

import fcntl
import hashlib
import os
import re
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import Self

from hintfarm_core.errors import UnavailableError
from hintfarm_core.limits import FREE_DISK_BYTES

# A socket's address holds 107 bytes. Other characters than these would need quoting in three kinds of URL,
# and LLVM replaces each % in the path of a temporary file.
_SOCKET_FOLDER = re.compile(r"[\w/.-]{1,94}", re.ASCII)
# Linux's struct flock.
_FLOCK = struct.Struct("hhqqi4x")


class FarmDirectory:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.log = self.folder / "farm.log"
        # The supervisor holds a lock on it for as long as it lives.
        self.lock = self.folder / "supervisor.lock"
        # Exists while the farm is ready. It holds the fingerprint of the installation that runs it.
        self.ready = self.folder / "ready"
        self._short = self.folder
        if not _SOCKET_FOLDER.fullmatch(str(self.folder)):
            # Not TMPDIR, which may be as long, and may differ between two callers of one farm.
            name = hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:24]
            self._short = Path(f"/tmp/hintfarm-{os.getuid()}", name)
        self.gateway_socket = self._short / "gateway.sock"
        self.redis_socket = self._short / "redis.sock"
        self.scratch = self._short / "scratch"
        self.address = f"unix:{self.gateway_socket}"

    @classmethod
    def of_user(cls, name: str = "private") -> Self:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "hintfarm")
        return cls(Path(os.environ.get("HINTFARM_HOME") or cache).expanduser() / name)

    def prepare(self) -> None:
        """Create the folder, private to the user, and a short symlink to it if its sockets need one."""
        try:
            _make_private(self.folder)
            if self._short != self.folder:
                _make_private(self._short.parent)
                with suppress(FileExistsError):
                    self._short.symlink_to(self.folder)
        except OSError as error:
            raise UnavailableError(
                f"a farm cannot use {error.filename}: {error.strerror}; set HINTFARM_HOME to another folder"
            ) from error

    def check_disk(self) -> None:
        """Refuse a disk on which the farm could neither compile nor save its jobs."""
        disk = os.statvfs(self.folder)
        if (free := disk.f_bavail * disk.f_frsize) < FREE_DISK_BYTES:
            raise UnavailableError(
                f"the private farm's disk is full: {self.folder} has {free // 2**20} MiB free, and needs "
                f"{FREE_DISK_BYTES // 2**20}; free some, or set HINTFARM_HOME to a folder on another disk"
            )

    def supervisor_pid(self) -> int | None:
        """Return the pid of the farm's supervisor: None if none runs, and 0 if it is in another container."""
        try:
            with self.lock.open("rb") as file:
                holder = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
        except (FileNotFoundError, NotADirectoryError):
            return None
        kind, *_, pid = _FLOCK.unpack(holder)
        return None if kind == fcntl.F_UNLCK else max(0, int(pid))

    def running_fingerprint(self) -> str | None:
        """Return the fingerprint of the running farm, or None if no farm is ready."""
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(1)
                probe.connect(str(self.gateway_socket))
            return self.ready.read_text()
        except OSError:
            return None


def _make_private(folder: Path) -> None:
    try:
        status = folder.lstat()
    except FileNotFoundError:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    if status.st_uid != os.getuid():
        raise PermissionError(0, "it belongs to another user", str(folder))
    if status.st_mode & 0o077:
        folder.chmod(0o700)
