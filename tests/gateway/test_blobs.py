import hashlib
import os
import random

import psutil
from grpc import StatusCode

from hintfarm._rules.content import digest_of
from hintfarm.v1.blob_pb2 import Digest
from hintfarm.v1.farm_pb2 import DownloadRequest, UploadRequest
from tests.gateway.calls import MIB, download, refused, upload
from tests.support.farm import Farm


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


def test_an_upload_starts_with_its_digest(stub):
    for messages in ([], [UploadRequest(data=b"x")]):
        with refused(StatusCode.INVALID_ARGUMENT, "first message"):
            stub.Upload(iter(messages))


def test_an_upload_past_the_limit_is_refused_from_its_first_message(stub):
    with refused(StatusCode.INVALID_ARGUMENT, "256 MiB", "external parameters"):
        stub.Upload(iter([UploadRequest(digest=Digest(sha256="0" * 64, size=256 * MIB + 1))]))


def test_the_largest_source_passes_through_a_gateway_in_flat_memory(tmp_path):
    piece = random.Random(1).randbytes(MIB)
    sha256 = hashlib.sha256()
    for _ in range(256):
        sha256.update(piece)
    digest = Digest(sha256=sha256.hexdigest(), size=256 * MIB)
    with Farm(tmp_path, workers=0, redis_settings=["--appendonly", "no"]) as farm:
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
    assert peak - idle < 64 * MIB
