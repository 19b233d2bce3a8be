"""Says what fills Redis and the blob store, by tenant and kind."""

from collections.abc import Iterable
from typing import NamedTuple

from hintfarm_core.v1.status_pb2 import CacheUsage
from hintfarm_store.collector import StoredBlob
from hintfarm_store.schema import CACHE_SCRIPTS, PREFIX
from hintfarm_store.server import Server

# SCAN goes by the keys' hashes, so its first keys are a fair sample.
_SAMPLE_KEYS = 5000


class Part(NamedTuple):
    tenant: str
    place: str
    kind: str
    items: float
    size: float


async def redis_parts(server: Server) -> list[Part]:
    parts, seen, scale = [], 0, 1.0
    async for keys in server.scan("*"):
        own = [key for key in keys if key.startswith(PREFIX.encode())]
        for key, (size, is_artifact) in zip(
            own, await server.run(CACHE_SCRIPTS, "measure", own), strict=True
        ):
            family, tenant, *_ = [*key.decode(errors="replace").removeprefix(PREFIX).split(":"), ""]
            blob = "artifacts" if is_artifact else "inputs"
            kind = {"result": "results", "last": "results", "blob": blob}.get(family, "jobs")
            parts.append(
                Part(
                    "" if kind == "jobs" else tenant, "Redis", kind, family in ("result", "blob", "job"), size
                )
            )
        if (seen := seen + len(keys)) >= _SAMPLE_KEYS:
            scale = await server.command("DBSIZE") / seen
            break
    return [part._replace(items=part.items * scale, size=part.size * scale) for part in parts]


def blob_store_parts(blobs: Iterable[StoredBlob]) -> list[Part]:
    return [Part(each.tenant, "blob store", each.kind, 1, each.listed.size) for each in blobs]


def summed(parts: Iterable[Part], only: str | None) -> list[CacheUsage]:
    """Add up the parts. If `only` names a tenant, the others count as one with no name."""
    totals: dict[tuple[str, str, str], tuple[float, float]] = {}
    for part in parts:
        row = (part.tenant if only in (None, part.tenant) else "", part.place, part.kind)
        items, size = totals.get(row, (0, 0))
        totals[row] = items + part.items, size + part.size
    rows = [
        CacheUsage(tenant=tenant, place=place, kind=kind, count=round(items), size_bytes=round(size))
        for (tenant, place, kind), (items, size) in totals.items()
    ]
    return sorted(rows, key=lambda row: -row.size_bytes)
