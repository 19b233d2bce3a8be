"""Reads and writes named objects in a folder or an S3 bucket, and translates obstore's exceptions."""

import asyncio
import errno
import os
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import obstore
from obstore import exceptions
from obstore.store import LocalStore, S3Store

from hintfarm_store.errors import BlobStoreError, BlobStoreFullError

# S3 takes up to 10,000 parts of at least 5 MiB. A transfer holds a few in memory.
_PART_BYTES = 5 * 2**20
_SHORT_SECONDS, _PART_SECONDS = 4, 30
_FULL = (
    os.strerror(errno.ENOSPC),
    os.strerror(errno.EDQUOT),
    "507 Insufficient",
    "QuotaExceeded",
    "StorageFull",
)
_DENIED = (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError, PermissionError)


class Listed(NamedTuple):
    name: str
    size: int
    age_seconds: float


def check_location(location: str) -> str:
    """Return a folder's absolute path, or `s3://BUCKET[/PREFIX]`. Raises ValueError."""
    scheme, separator, rest = location.strip().partition("://")
    if not separator or scheme == "file":
        return str(Path(rest or scheme).expanduser().absolute())
    if scheme.lower() != "s3" or not rest.partition("/")[0] or set(rest) & set("@?#"):
        raise ValueError("a blob store is a folder or s3://BUCKET[/PREFIX]; the AWS_ variables say the rest")
    return f"s3://{rest.rstrip('/')}"


class Objects:
    """Each method may raise BlobStoreError. A process that has used one must not fork."""

    def __init__(self, location: str) -> None:
        self.location = check_location(location)

    @cached_property
    def _store(self) -> LocalStore | S3Store:
        if not self.location.startswith("s3://"):
            Path(self.location).mkdir(0o700, parents=True, exist_ok=True)
            return LocalStore(self.location)
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        return S3Store.from_url(
            self.location,
            client_options={"allow_http": endpoint.startswith("http://"), "timeout": f"{_PART_SECONDS}s"},
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=_SHORT_SECONDS)},
        )

    async def put(self, name: str, data: bytes) -> None:
        async with self._errors(_PART_SECONDS):
            await obstore.put_async(self._store, name, data)

    async def create(self, name: str, data: bytes) -> None:
        """Write a small object, unless it exists."""
        async with self._errors():
            with suppress(exceptions.AlreadyExistsError):
                await obstore.put_async(self._store, name, data, mode="create")

    async def put_stream(self, name: str, pieces: AsyncIterable[bytes]) -> None:
        """Write an object of any size. It appears only once `pieces` has ended without an exception."""
        loop, failed = asyncio.get_running_loop(), list[BaseException]()

        async def paced() -> AsyncIterator[bytes]:
            # The time limit is for the store's part, however slowly the pieces come.
            limit.reschedule(None)
            try:
                async for piece in pieces:
                    limit.reschedule(loop.time() + _PART_SECONDS)
                    yield piece
                    limit.reschedule(None)
            except Exception as error:
                failed.append(error)
                raise
            limit.reschedule(loop.time() + _PART_SECONDS)

        try:
            async with self._errors() as limit:
                await obstore.put_async(self._store, name, paced(), chunk_size=_PART_BYTES, max_concurrency=1)
        except BlobStoreError:
            if failed:
                raise failed[0] from None
            raise

    async def get(self, name: str) -> bytes | None:
        async with self._errors() as limit:
            with suppress(FileNotFoundError):
                found = await obstore.get_async(self._store, name)
                limit.reschedule(asyncio.get_running_loop().time() + _PART_SECONDS)
                return bytes(await found.bytes_async())
        return None

    async def parts(self, name: str, size: int) -> AsyncIterator[memoryview]:
        """Yield an object's bytes. They end early if it is deleted meanwhile."""
        # A request for each part, so that a slow reader keeps none open.
        for start in range(0, size, _PART_BYTES):
            async with self._errors(_PART_SECONDS):
                try:
                    end = min(start + _PART_BYTES, size)
                    part = await obstore.get_range_async(self._store, name, start=start, end=end)
                except FileNotFoundError:
                    return
            yield memoryview(part)

    async def size(self, name: str) -> int | None:
        async with self._errors():
            with suppress(FileNotFoundError):
                return (await obstore.head_async(self._store, name))["size"]
        return None

    async def delete(self, name: str) -> None:
        async with self._errors():
            with suppress(FileNotFoundError):
                await obstore.delete_async(self._store, name)

    async def list(self, prefix: str) -> list[Listed]:
        found: list[Listed] = []
        async with self._errors() as limit:
            async for page in obstore.list(self._store, prefix, chunk_size=1000):
                limit.reschedule(asyncio.get_running_loop().time() + _PART_SECONDS)
                now = time.time()
                found += (
                    Listed(each["path"], each["size"], now - each["last_modified"].timestamp())
                    for each in page
                )
        return found

    def remove_unfinished(self, age_seconds: float) -> None:
        """Remove from a folder what killed writers have left. In S3 a lifecycle rule does that."""
        for path in Path(self.location).glob("blobs/*/*#*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > age_seconds:
                    path.unlink()

    @asynccontextmanager
    async def _errors(self, seconds: float = _SHORT_SECONDS) -> AsyncIterator[asyncio.Timeout]:
        # The cause is for the operator's log. A caller need not learn where the store is.
        try:
            async with asyncio.timeout(seconds) as limit:
                yield limit
        except TimeoutError as error:
            raise BlobStoreError("the blob store does not answer") from error
        except (exceptions.BaseError, OSError) as error:
            if any(words in str(error) for words in _FULL):
                raise BlobStoreFullError("the blob store is full") from error
            if isinstance(error, _DENIED) or os.strerror(errno.EACCES) in str(error):
                raise BlobStoreError("the blob store denies access") from error
            if isinstance(error, FileNotFoundError):
                raise BlobStoreError("the blob store's bucket does not exist") from error
            raise BlobStoreError("the blob store cannot be reached, or fails") from error
