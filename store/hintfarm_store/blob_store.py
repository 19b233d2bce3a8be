"""Keeps the blobs that are too large for Redis, uncompressed, in a folder or an S3 bucket.

store.json                    {"format_version": 1, "identity": ...}, by which processes tell stores apart
blobs/TENANT/SHA256-SIZE      a blob
pins/TENANT/NAME.json         see pins.py
"""

import asyncio
import hashlib
import json
import os
import secrets
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import structlog

from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_store.address import Address
from hintfarm_store.errors import (
    BlobStoreError,
    BlobStoreFullError,
    DamagedBlobError,
    MissingBlobError,
    StoreError,
    WrongDigestError,
    cause_of,
)
from hintfarm_store.objects import Objects
from hintfarm_store.schema import CHUNK_BYTES, blob_key, tenant_name

log = structlog.get_logger()

FORMAT_VERSION = 1
Use = Literal["artifacts", "inputs"]
Role = Literal["gateway", "worker"]

_MARKER = "store.json"
_IN_REDIS = "so large blobs go to Redis"


class Location(NamedTuple):
    """Where a blob store is. One that no one has chosen is used only if every process turns out to see it."""

    place: str
    is_chosen: bool = True

    @classmethod
    def of(cls, chosen: str | None, redis: str) -> "Location":
        if chosen:
            return cls(chosen)
        # One for each Redis, as a farm would collect the blobs of another.
        address, cache = (
            Address.parse(redis),
            Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "hintfarm"),
        )
        name = hashlib.sha256(f"{address}/{address.db}".encode()).hexdigest()[:16]
        home = os.path.expanduser(os.environ.get("HINTFARM_HOME") or cache)  # noqa: PTH111 - it never raises
        return cls(f"{home}/blobs/{name}", is_chosen=False)


class BlobStore:
    """Each method may raise BlobStoreError, and UnavailableError for Redis, which holds the times of use."""

    def __init__(self, location: Location, run: Callable[[str, Any], Awaitable[Any]]) -> None:
        self.objects = Objects(location.place)
        self.run = run
        # What went wrong at the last `announce`.
        self.problem = ""
        self._is_chosen = location.is_chosen
        self._identity = ""

    async def announce(self, role: Role) -> None:
        """Probe the store, and tell the farm which one this process sees."""
        try:
            await self._identify()
            problem = ""
        except BlobStoreError as error:
            if (problem := str(error)) != self.problem:
                log.error(problem, cause=cause_of(error), blob_store=self.objects.location)
        if self.problem and not problem:
            log.info("the blob store answers", blob_store=self.objects.location)
        self.problem = problem
        if self._identity or not self._is_chosen:
            await self.run("blob_stores", f"{role}:{self._identity}")

    async def obstacle(self) -> str:
        """Say why some process could not read a blob that was written to the store, if that is so."""
        if not (self._identity or await self._may_have_blobs()):
            return f"the default blob store cannot be written, {_IN_REDIS}; set --blob-store"
        seen, has_older_workers = await self.run("blob_stores", 0)
        pairs = [each.decode().split(":") for each in seen]
        if has_older_workers:
            return f"some workers are of a release that has no blob store, {_IN_REDIS}"
        identities = {identity for _, identity in pairs} | {self._identity} - {""}
        if len(identities) > 1:
            return (
                f"the gateways and workers see different blob stores, {_IN_REDIS}; give all one --blob-store"
            )
        if not self._is_chosen and len(pairs) < 2:
            return f"no gateway and worker are known to share the default blob store, {_IN_REDIS}"
        return ""

    async def has(self, tenant: str, digest: Digest) -> bool:
        name = object_name(tenant, digest)
        return await self._may_have_blobs() and await self.objects.size(name) == digest.size

    async def note_use(self, tenant: str, digests: Iterable[Digest], use: Use) -> None:
        await self.run("use_blobs", {"keys": [blob_key(tenant, each) for each in digests], "kind": use})

    async def write(self, tenant: str, digest: Digest, pieces: AsyncIterable[bytes], use: Use) -> None:
        """Store a blob. Raises WrongDigestError, and then has stored nothing."""
        # The use comes first, so that no collection takes a blob that was found to be there.
        await self.note_use(tenant, [digest], use)
        if await self.has(tenant, digest):
            async for _ in _checked(digest, pieces):
                pass
            return
        try:
            await self.objects.put_stream(object_name(tenant, digest), _checked(digest, pieces))
        except BlobStoreFullError:
            with suppress(StoreError):
                await self.run("note_full_store", 0)
            raise

    async def read(self, tenant: str, digest: Digest) -> AsyncGenerator[bytes]:
        """Yield a blob's chunks. The last one is yielded only after the whole blob has matched the digest."""
        missing = MissingBlobError(f"the blob {digest.sha256} of {digest.size} bytes is not in the store")
        if not await self.has(tenant, digest):
            raise missing
        name, hasher, size = object_name(tenant, digest), hashlib.sha256(), 0
        async for part in self.objects.parts(name, digest.size):
            await asyncio.to_thread(hasher.update, part)
            if (size := size + len(part)) == digest.size and hasher.hexdigest() != digest.sha256:
                await self.objects.delete(name)
                raise DamagedBlobError(f"the blob {digest.sha256} was damaged, and is gone now")
            for start in range(0, len(part), CHUNK_BYTES):
                yield bytes(part[start : start + CHUNK_BYTES])
        if size < digest.size:
            raise missing

    async def _may_have_blobs(self) -> bool:
        if not (self._identity or self._is_chosen):
            with suppress(BlobStoreError):
                await self._identify()
        return bool(self._identity or self._is_chosen)

    async def _identify(self) -> None:
        if (marker := await self.objects.get(_MARKER)) is None:
            # A store that was emptied keeps the identity that the farm knows it by.
            fields = {"format_version": FORMAT_VERSION, "identity": self._identity or secrets.token_hex(8)}
            await self.objects.create(_MARKER, json.dumps(fields).encode())
            marker = await self.objects.get(_MARKER)
        with suppress(ValueError, LookupError, TypeError):
            if (fields := json.loads(marker or b""))["format_version"] == FORMAT_VERSION:
                self._identity = bytes.fromhex(str(fields["identity"])).hex()
                return
        raise BlobStoreError(f"the blob store's {_MARKER} is damaged, or is of a later release")


def object_name(tenant: str, digest: Digest) -> str:
    return f"blobs/{tenant_name(tenant)}/{digest.sha256}-{digest.size}"


async def _checked(digest: Digest, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    hasher, size = hashlib.sha256(), 0
    async for piece in pieces:
        if (size := size + len(piece)) > digest.size:
            raise WrongDigestError(f"more bytes came than the {digest.size} that the digest names")
        await asyncio.to_thread(hasher.update, piece)
        yield piece
    if (hasher.hexdigest(), size) != (digest.sha256, digest.size):
        raise WrongDigestError(f"the {size} bytes that came do not match the digest {digest.sha256}")
