import grpc
import pytest

from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compare_pb2 import Arm, CompareRequest, CompareSource, Comparison
from hintfarm.v1.compile_pb2 import FAILURE_KIND_PARSE, CompileOptions
from hintfarm_core import limits
from hintfarm_core.content import digest_of
from hintfarm_gateway.compare import responses
from tests.client.compare import made_up
from tests.gateway.calls import DISPATCH, download, fresh, refused, request_for

ARMS = (Arm(target="gfx942"), Arm(target="GFX950", options=CompileOptions(intermediates=True)))


def request_of(*sources, arms=ARMS, **fields):
    contents = [source if isinstance(source, Content) else Content(data=source) for source in sources]
    return CompareRequest(
        sources=[CompareSource(content=content) for content in contents], arms=arms, **fields
    )


def merged(messages):
    comparison = Comparison()
    for message in messages:
        comparison.MergeFrom(message.part)
    return comparison


def test_the_pieces_merge_into_a_comparison_that_keeps_failed_sources(stub):
    messages = list(stub.Compare(request_of(DISPATCH, b"not MLIR")))
    comparison = merged(messages)
    assert [message.sources_done for message in messages] == [0, 1, 2, 2]
    assert (comparison.format_version, [arm.name for arm in comparison.arms]) == (1, ["gfx942", "gfx950"])
    failures = {(row.source, row.arm): row.failure.kind for row in comparison.results}
    assert failures == {(0, 0): 0, (0, 1): 0, (1, 0): FAILURE_KIND_PARSE, (1, 1): FAILURE_KIND_PARSE}
    (pair,) = comparison.pairs
    assert download(stub, pair.baseline.binary).startswith(b"\x7fELF")
    assert b"s_endpgm" in download(stub, pair.kernel.assembly)


def test_a_vulkan_kernels_listing_is_its_spirv(stub):
    arms = [Arm(target="vulkan", options=CompileOptions(intermediates=True))] * 2
    (pair,) = merged(stub.Compare(request_of(DISPATCH, arms=arms))).pairs
    assert b"spirv.func" in download(stub, pair.kernel.assembly)


def test_more_sources_than_the_window_all_come_from_the_cache_of_compile(stub):
    stub.Compile(request_for(DISPATCH, "gfx942", "vulkan"))
    request = request_of(*[DISPATCH] * 582, arms=[Arm(target="gfx942"), Arm(target="vulkan")])
    comparison = merged(stub.Compare(request))
    assert sorted(pair.source for pair in comparison.pairs) == list(range(582))
    assert all(row.cached for row in comparison.results)


def test_no_message_nears_the_limit_however_large_one_source_is():
    kernels = made_up.result(*(made_up.kernel(f"{n}" + "k" * 2000) for n in range(1000)))
    messages = list(responses(made_up.rows([kernels, kernels]), sources_done=1))
    assert sum(message.ByteSize() for message in messages) > limits.MESSAGE_BYTES
    assert max(message.ByteSize() for message in messages) < limits.MESSAGE_BYTES / 3
    assert merged(messages) == made_up.compared([kernels, kernels])


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"arms": ARMS[:1]}, "INVALID_ARGUMENT", "2 to 32 arms"),
        ({"arms": [*ARMS, Arm(target="gfx94")]}, "INVALID_ARGUMENT", "nearest: gfx942"),
        ({"arms": [*ARMS, Arm()]}, "INVALID_ARGUMENT", "name at least one target"),
        ({"fail_on": ["speed"]}, "INVALID_ARGUMENT", "gate 'speed'"),
        ({"arms": [*ARMS, Arm(target="vulkan", options={"compiler_version": "2.0"})]}, "NOT_FOUND", "2.0"),
    ],
)
def test_a_wrong_request_is_refused_before_its_first_message(stub, fields, code, words):
    with refused(grpc.StatusCode[code], words):
        next(stub.Compare(request_of(DISPATCH, **fields)))


def test_a_source_that_was_never_uploaded_ends_the_stream_with_the_status_that_says_so(stub):
    with refused(grpc.StatusCode.FAILED_PRECONDITION):
        list(stub.Compare(request_of(Content(digest=digest_of(fresh())))))
