"""Content on its way to and from the farm's store."""

import hashlib
import io
import os
import stat
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from hintfarm._link import Call
from hintfarm._request import Source
from hintfarm_core import limits
from hintfarm_core.content import digest_of, digest_of_file
from hintfarm_core.errors import NotFoundError, RequestError
from hintfarm_core.v1.blob_pb2 import Content, Digest
from hintfarm_core.v1.farm_pb2 import DownloadRequest, UploadRequest

# Sending this much costs less than the round trips that would find out whether the farm has it.
INLINE_BYTES = 64 * 2**10
_PIECE_BYTES = 2**20


class Blob:
    """A source or a tuning spec. A large file stays on disk."""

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
            with self._open() as file:
                await call.transport.call("Upload", self._pieces(file), call.left())

        await call.retry(attempt)

    def _open(self) -> BinaryIO:
        try:
            return io.BytesIO(self._body) if isinstance(self._body, bytes) else self._body.open("rb")
        except OSError as error:
            raise _unreadable(error) from error

    def _pieces(self, file: BinaryIO) -> Iterator[UploadRequest]:
        try:
            yield UploadRequest(digest=self.digest, data=file.read(_PIECE_BYTES))
            while piece := file.read(_PIECE_BYTES):
                yield UploadRequest(data=piece)
        except (OSError, ValueError):
            # gRPC reads on in the background after the farm has answered and the file is closed. A read
            # that fails earlier leaves the blob short of its digest, which the farm refuses.
            return


async def stage(call: Call, source: Source) -> Blob:
    try:
        body = _body_of(source)
        if isinstance(body, Path):
            return Blob(await call.transport.blocking(lambda: digest_of_file(body)), body)
    except OSError as error:
        raise _unreadable(error) from error
    except UnicodeError as error:
        raise RequestError(f"the source is not valid text: {error}") from error
    if len(body) <= _PIECE_BYTES:
        return Blob(digest_of(body), body)
    _check_size(len(body))
    return Blob(await call.transport.blocking(lambda: digest_of(body)), body)


def _body_of(source: Source) -> bytes | Path:
    if isinstance(source, str):
        if source.endswith((".mlir", ".mlirbc")) and len(source) < 4096 and "\n" not in source:
            raise RequestError(f"a str is taken as MLIR text; for the file, pass pathlib.Path({source!r})")
        return source.encode()
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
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


def _unreadable(error: OSError) -> RequestError:
    return RequestError(f"cannot read {error.filename}: {error.strerror}")


async def download(call: Call, digest: Digest) -> bytes:
    async def attempt() -> bytes:
        data, sha256 = io.BytesIO(), hashlib.sha256()
        with closing(
            call.transport.stream("Download", DownloadRequest(digest=digest), call.left())
        ) as stream:
            while data.tell() <= digest.size and (answer := await stream.receive()) is not None:
                piece = answer.data
                data.write(piece)
                sha256.update(piece)
        if sha256.hexdigest() != digest.sha256:
            raise NotFoundError(f"blob {digest.sha256} arrived damaged")
        return data.getvalue()

    return await call.retry(attempt)
