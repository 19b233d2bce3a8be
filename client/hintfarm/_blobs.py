"""Reads sources, uploads them to the farm's store, and downloads artifacts from it."""

import hashlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, BinaryIO

from hintfarm._artifacts import Spooled
from hintfarm._files import naming
from hintfarm._models.sources import SUFFIXES
from hintfarm._request import Source
from hintfarm._retry import Call
from hintfarm_core import limits
from hintfarm_core.content import digest_of, digest_of_file
from hintfarm_core.errors import NotFoundError, RequestError
from hintfarm_core.v1.blob_pb2 import Content, Digest
from hintfarm_core.v1.farm_pb2 import DownloadRequest, UploadRequest

# Sending this much costs less than the round trips that would find out whether the farm has it.
INLINE_BYTES = 64 * 2**10
_CHUNK_BYTES = 2**20
_IN_MEMORY_BYTES = 32 * 2**20


class Blob:
    """Holds a source or a tuning spec. A large file stays on disk."""

    def __init__(self, digest: Digest, body: bytes | Path) -> None:
        self.digest = digest
        self._body = body

    def put(self, content: Content, *, inline: bool) -> None:
        if inline and isinstance(self._body, bytes) and len(self._body) <= INLINE_BYTES:
            content.data = self._body
        else:
            content.digest.CopyFrom(self.digest)

    async def upload(self, call: Call) -> None:
        async def attempt() -> None:
            with _read_errors():
                file = io.BytesIO(self._body) if isinstance(self._body, bytes) else self._body.open("rb")
            with file:
                await call.transport.call("Upload", self._chunks(file), call.seconds_left())

        await call.retry(attempt)

    def _chunks(self, file: BinaryIO) -> Iterator[UploadRequest]:
        try:
            yield UploadRequest(digest=self.digest, data=file.read(_CHUNK_BYTES))
            while chunk := file.read(_CHUNK_BYTES):
                yield UploadRequest(data=chunk)
        except (OSError, ValueError):
            # gRPC reads on in the background after the farm has answered and the file is closed. A read
            # that fails earlier leaves the blob short of its digest, which the farm refuses.
            return


async def stage(call: Call, source: Source, *, keep_on_disk: bool = False) -> Blob:
    with _read_errors():
        body = Path(source) if keep_on_disk and isinstance(source, os.PathLike) else _body_of(source)
        if isinstance(body, Path):
            return Blob(await call.transport.blocking(lambda: digest_of_file(body)), body)
    if len(body) <= _CHUNK_BYTES:
        return Blob(digest_of(body), body)
    _check_size(len(body))
    return Blob(await call.transport.blocking(lambda: digest_of(body)), body)


def read_source(source: Source) -> bytes:
    with _read_errors():
        body = _body_of(source)
        return body.read_bytes() if isinstance(body, Path) else body


def _body_of(source: Source) -> bytes | Path:
    if isinstance(source, str):
        if source.endswith((".mlir", ".mlirbc", *SUFFIXES)) and len(source) < 4096 and "\n" not in source:
            raise RequestError(f"a str is taken as MLIR text; for the file, pass pathlib.Path({source!r})")
        return source.encode()
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    assert isinstance(source, os.PathLike), "a model is imported before it is sent"
    path = Path(source)
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        _check_size(status.st_size)
        if stat.S_ISREG(status.st_mode):
            return path.absolute() if status.st_size > INLINE_BYTES else file.read()
        # A pipe cannot be read a second time.
        return file.read(limits.SOURCE_BYTES + 1)


def _check_size(size: int) -> None:
    if size > limits.SOURCE_BYTES:
        from hintfarm_core.request import check_source_size

        check_source_size(size)


@contextmanager
def _read_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RequestError(f"cannot read {error.filename}: {error.strerror}") from error
    except UnicodeError as error:
        raise RequestError(f"the source is not valid text: {error}") from error


async def download(call: Call, digest: Digest) -> bytes:
    await _download_to(data := io.BytesIO(), call, digest)
    return data.getvalue()


async def download_artifact(call: Call, digest: Digest) -> bytes | Spooled:
    if digest.size <= _IN_MEMORY_BYTES:
        return await download(call, digest)
    import tempfile

    with naming(Path(tempfile.gettempdir())), ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        await _download_to(file, call, digest)
        spooled = Spooled(file)
        on_failure.pop_all()
    return spooled


async def _download_to(file: IO[bytes], call: Call, digest: Digest) -> None:
    async def attempt() -> None:
        file.seek(0)
        sha256, request = hashlib.sha256(), DownloadRequest(digest=digest)
        with closing(call.transport.stream("Download", request, call.seconds_left())) as stream:
            while file.tell() <= digest.size and (answer := await stream.receive()) is not None:
                chunk = answer.data
                file.write(chunk)
                sha256.update(chunk)
        if sha256.hexdigest() != digest.sha256:
            raise NotFoundError(f"blob {digest.sha256} arrived damaged")
        file.truncate()

    await call.retry(attempt)
