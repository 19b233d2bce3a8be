"""Caches results. A result is a hit only while all of its blobs exist."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from hintfarm_core.v1.blob_pb2 import Artifact
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_store.blob_store import BlobStore
from hintfarm_store.blobs import Blobs
from hintfarm_store.compression import CorruptFrameError, compress_result, decompress_result
from hintfarm_store.errors import BlobStoreError, FullError, MissingBlobError
from hintfarm_store.redis_blobs import EVICTED_AT_ONCE, Prepared, join_frames
from hintfarm_store.schema import CACHE_SCRIPTS, CHUNK_BYTES, blob_key, result_key, tenant_pattern
from hintfarm_store.server import Server


class Hit(NamedTuple):
    result: TargetResult
    # What it cost to compile, its children included.
    seconds: float
    # The result without artifact data, as waiters take it.
    packed: bytes


class Results:
    def __init__(self, server: Server, store: BlobStore) -> None:
        self._server = server
        self.blobs = Blobs(server, store, "artifacts")

    async def look_up(
        self, tenant: str, keys: Sequence[str], inline_bytes: int = 0, not_before: int = 0
    ) -> list[Hit | None]:
        """Find results, with the artifacts that fit into `inline_bytes`.

        It takes one round trip, and one more to the blob store for each artifact that lies there.
        """
        names = [result_key(tenant, key) for key in keys]
        argument = {"keys": names, "room": inline_bytes, "not_before": not_before}
        rows = await self._server.run(CACHE_SCRIPTS, "look_up", argument)
        return [row and await self._decode(tenant, name, row) for name, row in zip(names, rows, strict=True)]

    async def put(
        self, tenant: str, result: TargetResult, blobs: Sequence[Prepared], seconds: float, stamp: int
    ) -> None:
        """Store a result's blobs, and then the result under its key unless it is a failure."""
        argument: dict[str, Any] = {"blobs": blobs}
        if not result.HasField("failure"):
            # Stored as a hit will show it.
            hit = TargetResult()
            hit.CopyFrom(result)
            hit.cached = True
            for kernel in hit.kernels:
                kernel.cached = True
            names = [(blob_key(tenant, each.digest), each.digest.size) for each in result.artifacts]
            argument |= {"key": result_key(tenant, result.key.sha256), "result": compress_result(hit)}
            argument |= {"names": names, "seconds": seconds, "stamp": stamp}
        if not await self._server.run(CACHE_SCRIPTS, "put_result", argument):
            raise FullError(EVICTED_AT_ONCE)

    async def purge(self, tenant: str, keys: Sequence[str] | None) -> int:
        if keys is not None:
            names = [result_key(tenant, key) for key in keys]
            return int(await self._server.command("UNLINK", *names)) if names else 0
        dropped = 0
        async for found in self._server.scan(tenant_pattern("result", tenant)):
            dropped += await self._server.command("UNLINK", *found)
        async for found in self._server.scan(tenant_pattern("last", tenant)):
            await self._server.command("UNLINK", *found)
        async for found in self._server.scan(tenant_pattern("blob", tenant)):
            await self._server.run(CACHE_SCRIPTS, "drop_unheld", found)
        return dropped

    async def _decode(self, tenant: str, name: str, row: list[Any]) -> Hit | None:
        packed, seconds, *contents = row
        suspect, elsewhere = name, []
        try:
            result = decompress_result(packed)
            for artifact, frames in zip(result.artifacts, contents, strict=False):
                if isinstance(frames, int):
                    elsewhere.append((artifact, bool(frames)))
                elif frames:
                    suspect = blob_key(tenant, artifact.digest)
                    artifact.data = join_frames(artifact.digest, frames)
        except CorruptFrameError:
            await self._server.command("UNLINK", suspect)
            return None
        if elsewhere and not await self._find_in_store(tenant, elsewhere):
            return None
        return Hit(result, float(seconds or 0), packed)

    async def _find_in_store(self, tenant: str, artifacts: list[tuple[Artifact, bool]]) -> bool:
        store = self.blobs.store
        for artifact, fits in artifacts:
            try:
                if fits:
                    artifact.data = b"".join([chunk async for chunk in store.read(tenant, artifact.digest)])
                elif not await store.has(tenant, artifact.digest):
                    return False
            except MissingBlobError:
                return False
            except BlobStoreError:
                # A small one was most likely evicted, and can be compiled again without the blob store.
                if artifact.digest.size > CHUNK_BYTES:
                    raise
                return False
        await store.note_use(tenant, [artifact.digest for artifact, _ in artifacts], "artifacts")
        return True


def count_lookup(counts: defaultdict[str, float], kind: str, hit: Hit | None) -> None:
    counts[f"hits|{kind}" if hit else f"misses|{kind}"] += 1
    if hit:
        counts[f"saved_seconds|{kind}"] += hit.seconds
