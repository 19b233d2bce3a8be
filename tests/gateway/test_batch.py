import psutil
import pytest
from grpc import StatusCode

from hintfarm.v1.compile_pb2 import FAILURE_KIND_PARSE, PRIORITY_INTERACTIVE
from hintfarm.v1.farm_pb2 import CompileBatchRequest
from hintfarm_core.content import digest_of
from tests.gateway.calls import DISPATCH, MIB, fresh, held_up, queued, request_for
from tests.support.processes import wait_until


def batch(stub, requests):
    return stub.CompileBatch(CompileBatchRequest(index=n, request=each) for n, each in enumerate(requests))


def test_a_refused_or_failed_entry_does_not_end_the_batch(own_farm):
    requests = [
        request_for(DISPATCH, "gfx943"),
        request_for(digest_of(fresh())),
        request_for(DISPATCH, options={"compiler_version": "2.9"}),
        request_for(b"not MLIR"),
        request_for(DISPATCH),
    ]
    answers = {answer.index: answer for answer in batch(own_farm.stub(), requests)}
    codes = (StatusCode.INVALID_ARGUMENT, StatusCode.FAILED_PRECONDITION, StatusCode.NOT_FOUND)
    assert [answers[n].refusal.code for n in range(3)] == [code.value[0] for code in codes]
    assert "gfx942" in answers[0].refusal.message
    assert answers[3].response.results[0].failure.kind == FAILURE_KIND_PARSE
    assert answers[4].response.results[0].artifacts[0].data


@pytest.mark.slow
def test_ten_thousand_entries_take_no_more_memory_than_the_first_thousand(own_farm):
    stub, gateway = own_farm.stub(), psutil.Process(own_farm.gateways[0].pid)
    stub.Compile(request_for(DISPATCH))
    seen, memory = set(), []
    for answer in batch(stub, (request_for(DISPATCH) for _ in range(10_000))):
        assert answer.response.results[0].cached
        seen.add(answer.index)
        if len(seen) % 1000 == 0:
            memory.append(gateway.memory_info().rss)
    assert seen == set(range(10_000))
    assert max(memory) - memory[0] < 16 * MIB


def test_entries_queue_as_batch_within_the_window_and_leave_with_their_caller(own_farm):
    stub = own_farm.stub(own_farm.add_gateway("--batch-window", 3))
    requests = [
        request_for(fresh(), priority=PRIORITY_INTERACTIVE),
        *(request_for(fresh()) for _ in range(9)),
    ]
    with held_up(own_farm):
        call = batch(stub, requests)
        wait_until(lambda: queued(own_farm) == (1, 2), "a window of jobs")
        call.cancel()
        wait_until(lambda: queued(own_farm) == (0, 0), "the jobs to be cancelled")


def test_a_full_queue_slows_a_batch_and_fails_nothing(own_farm):
    stub = own_farm.stub(own_farm.add_gateway("--max-queue", 1))
    answers = list(batch(stub, [request_for(fresh()) for _ in range(3)]))
    assert [len(answer.response.results[0].artifacts) for answer in answers] == [1, 1, 1]
