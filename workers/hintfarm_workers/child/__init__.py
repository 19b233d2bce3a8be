"""Runs one step at a time in a confined fork of a process that has already loaded the compiler."""

from hintfarm_workers.child.disk import DiskFullError, check_disk, disk_errors
from hintfarm_workers.child.files import read_blob
from hintfarm_workers.child.launcher import Launcher, OutdatedError
from hintfarm_workers.child.limits import ChildLimits

__all__ = [
    "ChildLimits",
    "DiskFullError",
    "Launcher",
    "OutdatedError",
    "check_disk",
    "disk_errors",
    "read_blob",
]
