import hashlib
import os
import queue
import random

import psutil
from grpc import StatusCode

from hintfarm.v1.blob_pb2 import Digest
from hintfarm.v1.farm_pb2 import DownloadRequest, UploadRequest
from hintfarm_core.content import digest_of
from tests.gateway.calls import DISPATCH, MIB, download, refused, request_for, upload
from tests.support.farm import Farm
from tests.support.processes import wait_until


def test_a_blob_larger_than_a_message_comes_back_as_it_went(stub):
    data = os.urandom(5 * MIB + 1)
    assert download(stub, upload(stub, data)) == data
    assert upload(stub, data) == digest_of(data)


def test_bytes_that_do_not_match_their_digest_are_not_stored(stub):
    data = os.urandom(1000)
    for wrong in (data[:-1], data + b"x", bytes(1000)):
        with refused(StatusCode.INVALID_ARGUMENT):
            upload(stub, wrong, digest_of(data))
    with refused(StatusCode.NOT_FOUND):
        download(stub, digest_of(data))


def test_a_transfer_that_is_broken_off_leaves_nothing_behind(farm, stub):
    def staged():
        return list(farm.blob_store.glob("blobs/*/*#*"))

    data, logged = os.urandom(16 * MIB), len(farm.gateways[0].output())
    messages = queue.SimpleQueue()
    messages.put(UploadRequest(digest=digest_of(data), data=data[: 2 * MIB]))
    for _ in range(5):
        messages.put(UploadRequest(data=data[: 2 * MIB]))
    call = stub.Upload.future(iter(messages.get, None))
    wait_until(staged, "the first piece to be stored")
    call.cancel()
    messages.put(None)
    wait_until(lambda: not staged(), "the piece to be dropped")

    digest = upload(stub, data)
    pieces = stub.Download(DownloadRequest(digest=digest))
    next(pieces)
    pieces.cancel()
    assert download(stub, digest) == data
    assert "Traceback" not in farm.gateways[0].output()[logged:]


def test_a_damaged_artifact_is_data_loss_and_is_then_compiled_anew(farm, stub):
    request = request_for(DISPATCH.replace(b"4096", b"9600"), omit_artifact_data=True)
    digest = stub.Compile(request).results[0].artifacts[0].digest
    (key,) = farm.redis.client.scan_iter(f"*:blob:*{digest.sha256}*")
    farm.redis.client.hset(key, 0, b"damaged")
    with refused(StatusCode.DATA_LOSS):
        download(stub, digest)
    assert not stub.Compile(request).results[0].cached
    assert digest_of(download(stub, digest)) == digest


def test_an_upload_starts_with_its_digest(stub):
    for messages in ([], [UploadRequest(data=b"x")]):
        with refused(StatusCode.INVALID_ARGUMENT, "first message"):
            stub.Upload(iter(messages))


def test_an_upload_past_the_limit_is_refused_from_its_first_message(stub):
    with refused(StatusCode.INVALID_ARGUMENT, "2 GiB", "external parameters"):
        stub.Upload(iter([UploadRequest(digest=Digest(sha256="0" * 64, size=2048 * MIB + 1))]))


def test_a_large_source_passes_through_a_gateway_in_flat_memory(tmp_path):
    piece = random.Random(1).randbytes(MIB)
    sha256 = hashlib.sha256()
    for _ in range(256):
        sha256.update(piece)
    digest = Digest(sha256=sha256.hexdigest(), size=256 * MIB)
    with Farm(tmp_path, workers=0, redis_settings=["--maxmemory", "32mb"]) as farm:
        stub, gateway = farm.stub(), psutil.Process(farm.gateways[0].pid)
        idle = gateway.memory_info().rss
        peak = idle

        def messages():
            nonlocal peak
            yield UploadRequest(digest=digest)
            for _ in range(256):
                peak = max(peak, gateway.memory_info().rss)
                yield UploadRequest(data=piece)

        stub.Upload(messages())
        returned = hashlib.sha256()
        for message in stub.Download(DownloadRequest(digest=digest)):
            peak = max(peak, gateway.memory_info().rss)
            returned.update(message.data)
    assert returned.hexdigest() == digest.sha256
    assert idle < 150e6
    assert peak - idle < 160 * MIB
