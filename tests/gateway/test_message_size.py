import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from hintfarm.v1.blob_pb2 import Artifact, Digest
from hintfarm.v1.compile_pb2 import CompileResponse, Failure, KernelResult, TargetResult
from hintfarm.v1.farm_pb2 import CompileBatchResponse, Progress
from hintfarm_core.content import digest_of
from hintfarm_core.limits import MESSAGE_BYTES
from hintfarm_gateway.message_size import fit, split_progress
from tests.gateway.calls import MIB


def result_with(report_bytes, *artifact_bytes):
    artifacts = [Artifact(digest=Digest(size=size), data=bytes(size)) for size in artifact_bytes]
    result = TargetResult(target="gfx942", cached=True, artifacts=artifacts)
    result.report.pipeline = "x" * report_bytes
    return result


def fitted(*results):
    blobs = {}

    async def put(data):
        blobs[digest_of(data).sha256] = data
        return digest_of(data)

    response = CompileResponse(results=results)
    asyncio.run(fit(response, put))
    return response, blobs


def test_the_largest_artifact_is_left_out_first():
    response, blobs = fitted(result_with(2 * MIB, 100, 2 * MIB, MIB))
    assert [artifact.HasField("data") for artifact in response.results[0].artifacts] == [True, False, True]
    assert not blobs


def test_a_result_too_large_for_a_message_is_detached_as_stream():
    small, large = result_with(100), result_with(5 * MIB)
    response, blobs = fitted(small, large)
    digest = response.results[1].detached
    assert list(response.results) == [small, TargetResult(target="gfx942", cached=True, detached=digest)]
    assert TargetResult.FromString(blobs[digest.sha256]) == large


SIZES = st.sampled_from([0, 1000, MIB, 2 * MIB - 600, 4 * MIB - 1100, 4 * MIB])


@settings(max_examples=30)
@given(st.lists(st.lists(SIZES, min_size=1, max_size=3), min_size=1, max_size=3))
def test_every_response_fits_in_a_batch_message(sizes):
    response, _ = fitted(*(result_with(*each) for each in sizes))
    assert len(response.results) == len(sizes)
    assert CompileBatchResponse(index=2**64 - 1, response=response).ByteSize() <= MESSAGE_BYTES


def test_large_progress_is_split_and_loses_no_kernel():
    kernels = [KernelResult(name=f"k{n}", failure=Failure(kind=3, message="x" * 5000)) for n in range(1500)]
    kernels.append(KernelResult(name="verbose", failure=Failure(kind=3, reproduce="x" * 5 * MIB)))
    parts = list(split_progress(Progress(target="gfx942", kernels_done=1501, kernels=kernels)))
    assert all(part.ByteSize() < MESSAGE_BYTES and part.kernels_done == 1501 for part in parts)
    assert [(each.name, each.failure.kind) for part in parts for each in part.kernels] == [
        (each.name, 3) for each in kernels
    ]
