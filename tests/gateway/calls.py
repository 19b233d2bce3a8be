"""Requests and checks that the gateway's tests share. They use the generated stubs, as any caller can."""

import uuid
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest

from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compile_pb2 import CompileOptions, CompileRequest
from hintfarm.v1.farm_pb2 import DownloadRequest, UploadRequest
from hintfarm_core.content import digest_of

FAULTS = Path(__file__).parents[1] / "fixtures" / "faults"
DISPATCH = (FAULTS / "exe_hint_ok.mlir").read_bytes()
MIB = 2**20


def fresh(source=DISPATCH):
    """The same source under a digest that no cache has seen."""
    return source + f"\n// {uuid.uuid4()}\n".encode()


def request_for(source, *targets, options=None, **fields):
    """`source` is bytes or a Digest."""
    return CompileRequest(
        source=Content(data=source) if isinstance(source, bytes) else Content(digest=source),
        targets=targets or ["vulkan"],
        options=CompileOptions(**options or {}),
        **fields,
    )


def upload(stub, data, digest=None, **call):
    def messages():
        yield UploadRequest(digest=digest or digest_of(data))
        for start in range(0, len(data), MIB):
            yield UploadRequest(data=data[start : start + MIB])

    return stub.Upload(messages(), **call).digest


def download(stub, digest, **call):
    return b"".join(piece.data for piece in stub.Download(DownloadRequest(digest=digest), **call))


@contextmanager
def refused(code, *words):
    """The call in the block ends with this status, and a message that has these words."""
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code() == code, caught.value.details()
    for word in words:
        assert word in caught.value.details()


def queued(farm):
    """The numbers of interactive and of batch jobs that wait."""
    queues = farm.status().queues
    return sum(queue.interactive for queue in queues), sum(queue.batch for queue in queues)


@contextmanager
def held_up(farm):
    """Freeze the one worker, so that jobs stay in the queue."""
    farm.workers[0].freeze()
    try:
        yield
    finally:
        farm.workers[0].thaw()
