"""Stores blobs in Redis: chunked, compressed, and verified on each write and read."""

import asyncio
import hashlib
import secrets
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_store.compression import CorruptFrameError, compress, decompress
from hintfarm_store.errors import (
    DamagedBlobError,
    FullError,
    StoreError,
    TooLargeError,
    WrongDigestError,
)
from hintfarm_store.schema import CACHE_SCRIPTS, CHUNK_BYTES, blob_key, staging_key
from hintfarm_store.server import Server

T = TypeVar("T")
# A blob as a script takes it, so that storing it is atomic with whatever refers to it.
Prepared = dict[str, Any]

# Below this, handing the work to a thread takes longer than doing it.
_THREAD_BYTES = 128 * 2**10
EVICTED_AT_ONCE = "Redis evicted a blob while it was being stored; it needs more memory"


class RedisBlobs:
    """The blobs in one Redis. Large ones come here only on a farm whose processes share no blob store."""

    def __init__(self, server: Server) -> None:
        self._server = server

    async def put(self, blob: Prepared) -> None:
        if not await self._server.run(CACHE_SCRIPTS, "put", {"blob": blob}):
            raise FullError(EVICTED_AT_ONCE)

    async def prepare(self, tenant: str, digest: Digest, pieces: AsyncIterable[bytes]) -> Prepared:
        key, frames = blob_key(tenant, digest), _frames(digest, pieces)
        if digest.size <= CHUNK_BYTES:
            [frame] = [frame async for frame in frames]
            return {"key": key, "chunk": frame}
        # Redis would evict everything else to make room for one large value, and then that value too.
        limit = await self._server.max_memory() // 2
        staged, chunks, stored = staging_key(secrets.token_hex(12)), 0, 0
        sending: asyncio.Task[None] | None = None
        try:
            async for frame in frames:
                if limit and (stored := stored + len(frame)) > limit:
                    raise TooLargeError(
                        f"a blob of {digest.size:,} bytes would fill more than half of Redis's memory "
                        f"({2 * limit:,} bytes); raise its maxmemory"
                    )
                position = {"key": staged, "index": chunks}
                sending = asyncio.create_task(self._server.run(CACHE_SCRIPTS, "stage", position, frame))
                await asyncio.shield(sending)
                chunks += 1
        except BaseException:
            await asyncio.shield(self._discard(staged, sending))
            raise
        return {"key": key, "staged": staged, "chunks": chunks}

    async def _discard(self, staged: str, sending: asyncio.Task[None] | None) -> None:
        """Delete a staged blob. A chunk still in flight would recreate the key, so wait for it first."""
        if sending:
            await asyncio.gather(sending, return_exceptions=True)
        with suppress(StoreError):
            await self._server.command("UNLINK", staged)

    async def first_chunks(self, tenant: str, digests: Sequence[Digest]) -> list[bytes | None]:
        keys = [blob_key(tenant, digest) for digest in digests]
        return list(await self._server.run(CACHE_SCRIPTS, "first_chunks", keys))

    async def read(self, tenant: str, digest: Digest, first: bytes) -> AsyncGenerator[bytes]:
        """Yield a blob's chunks. The last one is yielded only after the whole blob has matched the digest."""
        key, hasher = blob_key(tenant, digest), hashlib.sha256()
        last = max(digest.size - 1, 0) // CHUNK_BYTES
        for index in range(last + 1):
            frame = await self._server.command("HGET", key, index) if index else first
            try:
                chunk = await _offload(digest.size, _decompress_and_hash, frame or b"", hasher)
                if index == last and hasher.hexdigest() != digest.sha256:
                    raise CorruptFrameError
            except CorruptFrameError:
                await self._server.command("UNLINK", key)
                raise DamagedBlobError(f"the blob {digest.sha256} was damaged, and is gone now") from None
            yield chunk


def join_frames(digest: Digest, frames: Sequence[bytes]) -> bytes:
    data = b"".join([decompress(frame, CHUNK_BYTES) for frame in frames])
    if hashlib.sha256(data).hexdigest() != digest.sha256:
        raise CorruptFrameError
    return data


async def _frames(digest: Digest, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    hasher, waiting, size = hashlib.sha256(), bytearray(), 0
    async for piece in pieces:
        if (size := size + len(piece)) > digest.size:
            raise WrongDigestError(f"more bytes came than the {digest.size} that the digest names")
        waiting += piece
        while len(waiting) > CHUNK_BYTES:
            yield await _offload(digest.size, _hash_and_compress, bytes(waiting[:CHUNK_BYTES]), hasher)
            del waiting[:CHUNK_BYTES]
    frame = await _offload(digest.size, _hash_and_compress, bytes(waiting), hasher)
    if (hasher.hexdigest(), size) != (digest.sha256, digest.size):
        raise WrongDigestError(f"the {size} bytes that came do not match the digest {digest.sha256}")
    yield frame


def _hash_and_compress(chunk: bytes, hasher: "hashlib._Hash") -> bytes:
    hasher.update(chunk)
    return compress(chunk)


def _decompress_and_hash(frame: bytes, hasher: "hashlib._Hash") -> bytes:
    chunk = decompress(frame, CHUNK_BYTES)
    hasher.update(chunk)
    return chunk


async def _offload(size: int, function: Callable[..., T], *arguments: object) -> T:
    return function(*arguments) if size < _THREAD_BYTES else await asyncio.to_thread(function, *arguments)
