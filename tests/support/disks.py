"""A small disk of the test's own, which it can fill."""

import contextlib
import os
import subprocess


class SmallDisk:
    """A tmpfs at `path`, for as long as the `with` block lasts. Mounting it needs root, or sudo."""

    def __init__(self, path, megabytes):
        path.mkdir()
        self.path = path
        self._as_root("mount", "-t", "tmpfs", "-o", f"size={megabytes}m,uid={os.getuid()}", "none", path)

    def fill(self, leave=0):
        disk = os.statvfs(self.path)
        with (self.path / "filler").open("ab") as file, contextlib.suppress(OSError):
            os.posix_fallocate(file.fileno(), file.tell(), disk.f_bavail * disk.f_frsize - leave)

    def free(self):
        (self.path / "filler").unlink()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._as_root("umount", "--lazy", self.path)

    def _as_root(self, *command):
        subprocess.run([*["sudo"] * bool(os.geteuid()), *command], check=True)
