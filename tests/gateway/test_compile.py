import json

import grpc
import pytest
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor_pool import DescriptorPool
from grpc import StatusCode
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from hintfarm.v1.blob_pb2 import Content, Digest
from hintfarm.v1.compile_pb2 import FAILURE_KIND_PARSE, CompileRequest
from hintfarm.v1.status_pb2 import GetCapabilitiesRequest, PurgeRequest
from hintfarm_core.content import digest_of
from hintfarm_pipelines.toolchain import COMPILER
from tests.gateway.calls import DISPATCH, download, fresh, refused, request_for, upload
from tests.support.farm import CHANNEL_OPTIONS


def test_each_target_gets_its_own_binary_in_the_order_asked(stub):
    results = stub.Compile(request_for(fresh(), "Vulkan", "gfx942", "VULKAN")).results
    assert [(result.target, result.cached) for result in results] == [("vulkan", False), ("gfx942", False)]
    assert [result.artifacts[0].data[:4] for result in results] == [b"\x03\x02\x23\x07", b"\x7fELF"]
    assert all(digest_of(each.data) == each.digest for result in results for each in result.artifacts)


def test_a_hit_is_the_same_result_with_every_kernel_cached(stub):
    request = request_for(fresh())
    (first,), (second,) = stub.Compile(request).results, stub.Compile(request).results
    assert second.cached
    assert [kernel.cached for kernel in second.kernels] == [True]
    assert (second.artifacts, second.report, second.key) == (first.artifacts, first.report, first.key)
    assert "target" in [part.name for part in second.key.parts]


def test_text_bytes_and_digest_share_one_entry(stub):
    source = fresh()
    stub.Compile(CompileRequest(source=Content(text=source.decode()), targets=["vulkan"]))
    assert stub.Compile(request_for(source)).results[0].cached
    assert stub.Compile(request_for(digest_of(source))).results[0].cached


def test_a_digest_hits_after_its_source_has_been_evicted(farm, stub):
    source = fresh()
    stub.Compile(request_for(source))
    for key in farm.redis.client.scan_iter(f"*{digest_of(source).sha256}*"):
        farm.redis.client.delete(key)
    with refused(StatusCode.NOT_FOUND):
        download(stub, digest_of(source))
    assert stub.Compile(request_for(digest_of(source))).results[0].cached


def test_an_unknown_digest_asks_for_an_upload(stub):
    source = fresh()
    with refused(StatusCode.FAILED_PRECONDITION):
        stub.Compile(request_for(digest_of(source)))
    assert stub.Compile(request_for(upload(stub, source))).results[0].artifacts


def test_declined_artifact_data_can_be_downloaded(stub):
    (inline,) = stub.Compile(request_for(DISPATCH)).results[0].artifacts
    (named,) = stub.Compile(request_for(DISPATCH, omit_artifact_data=True)).results[0].artifacts
    assert not named.HasField("data")
    assert download(stub, named.digest) == inline.data


def test_skip_cache_compiles_again(stub):
    stub.Compile(request_for(DISPATCH))
    (result,) = stub.Compile(request_for(DISPATCH, skip_cache=True)).results
    assert (result.cached, [kernel.cached for kernel in result.kernels]) == (False, [False])


def test_a_failed_compile_is_data_and_is_not_cached(stub):
    for _ in range(2):
        (result,) = stub.Compile(request_for(b"not MLIR")).results
        assert (result.failure.kind, result.cached) == (FAILURE_KIND_PARSE, False)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (request_for(DISPATCH, "gfx943"), "gfx942"),
        (request_for(b""), "empty"),
        (request_for(DISPATCH, options={"hints": ["dim1=9..3"]}), "minimum 9"),
        (request_for(DISPATCH, options={"flags": ["--iree-hip-waves-per-eu=2"]}), "--iree-rocm-waves"),
        (request_for(DISPATCH, options={"hints": ["字" * 4096]}), "write it as"),
        (request_for(DISPATCH, timeout_seconds=3601), "3600"),
        (request_for(DISPATCH, priority=7), "priority 7"),
        (request_for(Digest(sha256="../x", size=1)), "64 lower-case hex"),
        (request_for(Digest(sha256="0" * 64, size=2**31 + 1)), "external parameters"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(stub, wrong, words):
    with refused(StatusCode.INVALID_ARGUMENT, words):
        stub.Compile(wrong)


def test_a_pinned_compiler_is_served_or_refused_with_those_on_offer(stub):
    minor = COMPILER.version.rpartition(".")[0]
    (result,) = stub.Compile(request_for(DISPATCH, options={"compiler_version": minor})).results
    assert result.report.compiler.version == COMPILER.version
    with refused(StatusCode.NOT_FOUND, "2.9", COMPILER.version):
        stub.Compile(request_for(DISPATCH, options={"compiler_version": "2.9"}))


def test_capabilities_list_targets_compilers_and_limits(stub):
    capabilities = stub.GetCapabilities(GetCapabilitiesRequest())
    assert ("mi300x", "gfx942") in [(each.name, each.architecture) for each in capabilities.targets]
    assert capabilities.compilers[0].version == COMPILER.version
    assert (capabilities.limits.source_bytes, capabilities.limits.batch_window) == (2**31, 256)


def test_a_purged_key_misses_and_others_stay(stub):
    kept, dropped = request_for(DISPATCH), request_for(fresh())
    stub.Compile(kept)
    key = stub.Compile(dropped).results[0].key.sha256
    assert stub.Purge(PurgeRequest(keys=[key])).results == 1
    assert [stub.Compile(each).results[0].cached for each in (kept, dropped)] == [True, False]
    for wrong in (PurgeRequest(), PurgeRequest(keys=[key], all=True), PurgeRequest(keys=["*"])):
        with refused(StatusCode.INVALID_ARGUMENT):
            stub.Purge(wrong)


def test_reflection_and_json_are_enough_to_compile(farm):
    with grpc.insecure_channel(farm.address, CHANNEL_OPTIONS) as channel:
        pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
        method = pool.FindServiceByName("hintfarm.v1.FarmService").methods_by_name["Compile"]
        request = message_factory.GetMessageClass(method.input_type)()
        json_format.Parse(json.dumps({"source": {"text": DISPATCH.decode()}, "targets": ["gfx942"]}), request)
        answer = channel.unary_unary("/hintfarm.v1.FarmService/Compile")(request.SerializeToString())
        response = message_factory.GetMessageClass(method.output_type).FromString(answer)
    assert response.results[0].artifacts[0].data.startswith(b"\x7fELF")
