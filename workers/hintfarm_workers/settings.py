"""A worker's settings, and its default number of slots."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

from hintfarm_workers.child import ChildLimits


@dataclass(frozen=True, repr=False)
class Settings:
    redis: str
    cache_redis: str | None
    name: str
    slots: int
    limits: ChildLimits
    scratch: Path
    health_file: Path | None
    allow_unconfined: bool


def slots_for(memory_limit: int, root: Path = Path("/")) -> int:
    """Choose one slot for each core, but no more than fit into memory at `memory_limit` each."""
    cores: list[float] = [len(os.sched_getaffinity(0))]
    memory: list[float] = [psutil.virtual_memory().total]
    for group in _control_groups(root):
        # cgroup v2, then v1. "Unlimited" is written as `max`, -1 or a huge number.
        memory += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
        quota = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:
            cores.append(math.ceil(quota[0] / quota[1]))
    return max(1, int(min(*cores, min(memory) // memory_limit)))


def _control_groups(root: Path) -> list[Path]:
    """List the folders of this process's cgroups and of their ancestors, whose limits also apply."""
    groups = []
    with suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            own = PurePosixPath(name.lstrip("/"))
            groups += [root / "sys/fs/cgroup" / controllers / each for each in (own, *own.parents)]
    return groups


def _numbers(*paths: Path) -> list[float]:
    words = [word for path in paths if path.is_file() for word in path.read_text().split()]
    return [int(word) for word in words if word.isdigit()]
