"""Stores bytes under their digest: small ones in Redis, and large ones in the blob store."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing

from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_store.blob_store import BlobStore, Use
from hintfarm_store.errors import TooLargeError
from hintfarm_store.redis_blobs import Prepared, RedisBlobs
from hintfarm_store.schema import CHUNK_BYTES
from hintfarm_store.server import Server


class Blobs:
    """A blob is read from wherever it is. Memory stays within a few chunks, whatever its size."""

    def __init__(self, server: Server, store: BlobStore, use: Use) -> None:
        self.store = store
        self._redis = RedisBlobs(server)
        self._use = use

    async def write(self, tenant: str, digest: Digest, pieces: AsyncIterable[bytes]) -> None:
        """Store a blob for a caller to use within the hour."""
        for blob in await self.prepare(tenant, digest, pieces, "inputs"):
            await self._redis.put(blob)

    async def prepare(
        self, tenant: str, digest: Digest, pieces: AsyncIterable[bytes], use: Use | None = None
    ) -> list[Prepared]:
        """Return the blob for a script to store, or nothing if it has gone to the blob store."""
        obstacle = digest.size > CHUNK_BYTES and await self.store.obstacle()
        if obstacle == "":
            await self.store.write(tenant, digest, pieces, use or self._use)
            return []
        try:
            return [await self._redis.prepare(tenant, digest, pieces)]
        except TooLargeError as error:
            raise TooLargeError(f"{error}, or see to this: {obstacle}") from None

    async def read(self, tenant: str, digest: Digest, first: bytes | None = None) -> AsyncGenerator[bytes]:
        """Yield a blob's chunks. The last one is yielded only after the whole blob has matched the digest."""
        first = first or (await self._redis.first_chunks(tenant, [digest]))[0]
        chunks = self._redis.read(tenant, digest, first) if first else self.store.read(tenant, digest)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk

    async def read_each(
        self, tenant: str, digests: Sequence[Digest]
    ) -> AsyncIterator[tuple[Digest, AsyncIterator[bytes]]]:
        """Read several blobs as `read` does, fetching the small ones in one round trip."""
        for batch in _batches(digests):
            for digest, first in zip(batch, await self._redis.first_chunks(tenant, batch), strict=True):
                yield digest, self.read(tenant, digest, first)


async def as_stream(data: bytes) -> AsyncIterator[bytes]:
    yield data


def _batches(digests: Sequence[Digest]) -> list[list[Digest]]:
    batches: list[list[Digest]] = []
    size = limit = 8 * CHUNK_BYTES
    for digest in digests:
        if size >= limit:
            batches.append([])
            size = 0
        batches[-1].append(digest)
        size += min(digest.size, CHUNK_BYTES)
    return batches
