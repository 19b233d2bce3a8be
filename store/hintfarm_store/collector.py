"""Removes blobs from the blob store by age and size. What is pinned, held by a job or just used stays."""

import asyncio
import re
from collections.abc import Sequence
from typing import NamedTuple

import structlog

from hintfarm_store.blob_store import BlobStore
from hintfarm_store.objects import Listed
from hintfarm_store.pins import Pins
from hintfarm_store.schema import INPUT_SECONDS, PREFIX, tenant_name

log = structlog.get_logger()

_NAME = re.compile(r"blobs/([^/]+)/([0-9a-f]{64})-(\d+)")
_BATCH = 1000
# The share that stays when a write has found the store full before its limit.
_KEPT_WHEN_FULL = 0.75


class Retention(NamedTuple):
    max_bytes: int = 20 * 2**30
    # Since an artifact's last use.
    max_seconds: float = 90 * 24 * 3600
    # How long a blob is safe after its use: from an upload to its job, or from a result to its download.
    in_use_seconds: float = 120


class StoredBlob(NamedTuple):
    listed: Listed
    tenant: str
    # Its name in Redis.
    key: str
    # `pinned`, `artifacts` or `inputs`.
    kind: str
    is_held: bool
    idle_seconds: float


class Collector:
    def __init__(self, store: BlobStore, pins: Pins, retention: Retention) -> None:
        self._store = store
        self._pins = pins
        self._retention = retention

    async def collect_if_due(self) -> None:
        if turn := await self._store.run("begin_collection", 0):
            await self.collect(was_full=bool(turn[0]))

    async def collect(self, was_full: bool = False) -> None:
        blobs, retention = await self.survey(), self._retention
        total = before = sum(each.listed.size for each in blobs)
        limit = min(retention.max_bytes, total * _KEPT_WHEN_FULL) if was_full else retention.max_bytes
        # Inputs can be sent or made again, so they go before artifacts.
        for blob in sorted(blobs, key=lambda each: (each.kind != "inputs", -each.idle_seconds)):
            is_old = blob.idle_seconds > (INPUT_SECONDS if blob.kind == "inputs" else retention.max_seconds)
            if (is_old or total > limit) and await self._remove(blob, retention.in_use_seconds):
                total -= blob.listed.size
        await asyncio.to_thread(self._store.objects.remove_unfinished, INPUT_SECONDS)
        await self._store.run("end_collection", {"bytes": total, "age_ms": retention.max_seconds * 1000})
        if total < before:
            log.info("blobs collected", freed_bytes=before - total, kept_bytes=total)

    async def purge(self, tenant: str) -> None:
        for blob in await self.survey(f"blobs/{tenant_name(tenant)}"):
            await self._remove(blob, 0)

    async def survey(self, prefix: str = "blobs") -> list[StoredBlob]:
        listed = [each for each in await self._store.objects.list(prefix) if _NAME.fullmatch(each.name)]
        pinned = await self._pins.pinned() if listed else set()
        batches = (listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH))
        return [blob for batch in batches for blob in await self._describe(batch, pinned)]

    async def _describe(self, listed: Sequence[Listed], pinned: set[str]) -> list[StoredBlob]:
        keys = [_NAME.sub(rf"{PREFIX}blob:\1:\2:\3", each.name) for each in listed]
        blobs = []
        for each, key, row in zip(listed, keys, await self._store.run("blob_uses", keys), strict=True):
            held, as_artifact, as_input = row
            # A blob that Redis has forgotten counts as an artifact, last used when it was written.
            idle = min(
                (ms / 1000 for ms in (as_artifact, as_input) if ms is not None), default=each.age_seconds
            )
            kind = "inputs" if as_artifact is None and as_input is not None else "artifacts"
            kind, tenant = "pinned" if each.name in pinned else kind, each.name.split("/")[1]
            blobs.append(StoredBlob(each, tenant, key, kind, bool(held), idle))
        return blobs

    async def _remove(self, blob: StoredBlob, in_use_seconds: float) -> bool:
        if blob.kind == "pinned":
            return False
        # It may have been used, or pinned, since the survey.
        [now] = await self._describe([blob.listed], set())
        if now.is_held or now.idle_seconds < max(in_use_seconds, blob.idle_seconds):
            return False
        await self._store.objects.delete(blob.listed.name)
        await self._store.run("forget_blobs", [blob.key])
        return True
