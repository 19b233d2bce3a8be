"""Keeps named sets of blobs from being collected. A pin lies in the blob store, so it outlives Redis."""

import json
from collections.abc import AsyncIterable, Callable, Mapping, Sequence
from typing import NamedTuple

from hintfarm_core.v1.blob_pb2 import Digest
from hintfarm_core.v1.pins_pb2 import PinSummary
from hintfarm_store.blob_store import FORMAT_VERSION, BlobStore
from hintfarm_store.errors import BlobStoreError, MissingBlobError, PinError, UnknownPinError
from hintfarm_store.schema import tenant_name

_MISSING_AT_MOST = 10_000


class _Pin(NamedTuple):
    blobs: list[str]
    results: dict[str, Digest]


class Pins:
    def __init__(self, store: BlobStore, max_bytes: int) -> None:
        self._store = store
        self._objects = store.objects
        self._max_bytes = max_bytes

    async def add(
        self,
        tenant: str,
        name: str,
        digests: Sequence[Digest],
        results: Mapping[str, Digest],
        read: Callable[[Digest], AsyncIterable[bytes]],
    ) -> list[Digest]:
        """Pin blobs, after copying those that only Redis has. Or return those that are missing."""
        if obstacle := await self._store.obstacle():
            raise PinError(f"pins need a blob store that all share: {obstacle}")
        blobs = {_blob_name(each): each for each in (*digests, *results.values())}
        others = await self.pinned(without=_pin_name(tenant, name))
        pinned = others | {f"blobs/{tenant_name(tenant)}/{each}" for each in blobs}
        if (size := sum(map(_size, pinned))) > self._max_bytes:
            raise PinError(
                f"the farm's pins would hold {size:,} bytes, and its blob store {self._max_bytes:,}"
            )
        missing = []
        for digest in blobs.values():
            await self._store.note_use(tenant, [digest], "artifacts")
            if not await self._store.has(tenant, digest):
                try:
                    await self._store.write(tenant, digest, read(digest), "artifacts")
                except MissingBlobError:
                    missing.append(digest)
        if not missing:
            # The copying may have taken longer than a blob is safe after its use.
            await self._store.note_use(tenant, blobs.values(), "artifacts")
            named = {artifacts: _blob_name(digest) for artifacts, digest in results.items()}
            pin = {"format_version": FORMAT_VERSION, "blobs": sorted(blobs), "results": named}
            await self._objects.put(_pin_name(tenant, name), json.dumps(pin).encode())
        return missing[:_MISSING_AT_MOST]

    async def remove(self, tenant: str, name: str) -> None:
        if await self._objects.size(_pin_name(tenant, name)) is None:
            raise UnknownPinError(f"there is no pin {name}")
        await self._objects.delete(_pin_name(tenant, name))

    async def summaries(self, tenant: str) -> list[PinSummary]:
        summaries = []
        for pin in sorted(await self._objects.list(f"pins/{tenant_name(tenant)}")):
            blobs, name = (
                (await self._read(pin.name)).blobs,
                pin.name.rpartition("/")[2].removesuffix(".json"),
            )
            summaries.append(PinSummary(name=name, blobs=len(blobs), size_bytes=sum(map(_size, blobs))))
        return summaries

    async def pinned(self, without: str = "") -> set[str]:
        """Return the object names of every tenant's pinned blobs."""
        pins = [pin.name for pin in await self._objects.list("pins") if pin.name != without]
        return {f"blobs/{pin.split('/')[1]}/{blob}" for pin in pins for blob in (await self._read(pin)).blobs}

    async def results(self, tenant: str) -> dict[str, Digest]:
        """Return the blobs that hold the tenant's pinned results, by their artifacts."""
        pins = [
            await self._read(each.name) for each in await self._objects.list(f"pins/{tenant_name(tenant)}")
        ]
        return {artifacts: digest for pin in pins for artifacts, digest in pin.results.items()}

    async def _read(self, name: str) -> _Pin:
        if (data := await self._objects.get(name)) is None:
            return _Pin([], {})
        try:
            fields = json.loads(data)
            results = {
                artifacts: Digest(sha256=blob.partition("-")[0], size=_size(blob))
                for artifacts, blob in fields["results"].items()
            }
            return _Pin([str(each) for each in fields["blobs"] if _size(each) >= 0], results)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            # No collection may run while it is not known what a pin keeps.
            raise BlobStoreError("a pin in the blob store is damaged") from ValueError(f"{name}: {error}")


def _pin_name(tenant: str, name: str) -> str:
    return f"pins/{tenant_name(tenant)}/{name}.json"


def _blob_name(digest: Digest) -> str:
    return f"{digest.sha256}-{digest.size}"


def _size(blob: str) -> int:
    return int(blob.rpartition("-")[2])
