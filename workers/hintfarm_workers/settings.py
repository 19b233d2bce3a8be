"""A worker's settings, and its default number of slots."""

import math
import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import click
import psutil

from hintfarm_core.sizes import parse_size
from hintfarm_store.backend import Backend
from hintfarm_store.blob_store import Location
from hintfarm_workers.child import ChildLimits


@dataclass(frozen=True, repr=False)
class Settings:
    redis: str
    cache_redis: str | None
    blob_store: str | None
    name: str
    slots: int
    limits: ChildLimits
    scratch: Path
    health_file: Path | None
    allow_unconfined: bool

    @classmethod
    def of(
        cls,
        *,
        redis: str = "redis://127.0.0.1:6379",
        cache_redis: str | None = None,
        blob_store: str | None = None,
        name: str | None = None,
        slots: int | None = None,
        memory_limit: int | None = None,
        output_limit: int | None = None,
        scratch: Path | None = None,
        health_file: Path | None = None,
        allow_unconfined: bool = False,
    ) -> "Settings":
        """Fill in the defaults of the options of `hintfarm worker`."""
        limits = ChildLimits(
            memory_limit or ChildLimits.memory_bytes, output_limit or ChildLimits.output_bytes
        )
        name, slots = name or f"{socket.gethostname()}-{os.getpid()}", slots or slots_for(limits.memory_bytes)
        scratch = scratch or Path(tempfile.gettempdir())
        return cls(
            redis, cache_redis, blob_store, name, slots, limits, scratch, health_file, allow_unconfined
        )

    @classmethod
    def from_environment(cls) -> "Settings":
        readers: dict[str, Callable[[str], Any]] = {
            **dict.fromkeys(("redis", "cache_redis", "blob_store", "name"), str),
            **dict.fromkeys(("memory_limit", "output_limit"), parse_size),
            **dict.fromkeys(("scratch", "health_file"), Path),
            "slots": int,
            "allow_unconfined": click.BOOL,
        }
        texts = {name: os.environ.get(f"HINTFARM_{name.upper()}") for name in readers}
        return cls.of(**{name: readers[name](text) for name, text in texts.items() if text})

    def backend(self) -> Backend:
        return Backend(self.redis, self.cache_redis, Location.of(self.blob_store, self.redis))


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
