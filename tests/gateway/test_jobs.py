"""Work that outlasts a call, or that several calls share."""

from collections import Counter

import pytest
from grpc import StatusCode

from hintfarm.v1.compile_pb2 import FAILURE_KIND_CANCELLED, PRIORITY_BATCH
from hintfarm.v1.farm_pb2 import STATE_QUEUED, CancelRequest, SubmitRequest, WatchRequest
from tests.gateway.calls import DISPATCH, fresh, held_up, queued, refused, request_for
from tests.support.processes import wait_until

PROGRAM = b"""
func.func @grow(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
func.func @double(%x: tensor<24xi32>) -> tensor<24xi32> {
  %y = arith.addi %x, %x : tensor<24xi32>
  return %y : tensor<24xi32>
}
"""


@pytest.fixture
def stubs(own_farm):
    return [own_farm.stub(gateway) for gateway in own_farm.gateways]


def submit(stub, request, **fields):
    return stub.Submit(SubmitRequest(request=request, **fields)).id


def results_of(stub, submission):
    return list(stub.Watch(WatchRequest(id=submission)))[-1].response.results


def test_64_equal_requests_at_two_gateways_compile_once_and_hit_after_a_restart(own_farm, stubs):
    request = request_for(DISPATCH.replace(b"4096", b"6400"), "gfx942", "vulkan")
    before = Counter(own_farm.status().cache.steps_run)
    with held_up(own_farm):
        calls = [stubs[n % 2].Compile.future(request) for n in range(64)]
        wait_until(lambda: queued(own_farm) == (2, 0), "one job for each target")
    answers = [[result.artifacts[0].data for result in call.result().results] for call in calls]
    assert answers == [answers[0]] * 64
    steps = Counter(own_farm.status().cache.steps_run) - before
    assert steps["compile"] == 2
    assert set(steps.values()) == {2}

    assert all(result.cached for result in stubs[1].Compile(request).results)
    own_farm.restart()
    results = stubs[0].Compile(request, wait_for_ready=True).results
    assert [(result.cached, result.artifacts[0].data) for result in results] == [
        (True, x) for x in answers[0]
    ]
    assert Counter(own_farm.status().cache.steps_run) - before == steps


def test_watch_reports_each_kernel_once_and_then_the_response(own_farm, stubs):
    with held_up(own_farm):
        events = stubs[1].Watch(WatchRequest(id=submit(stubs[0], request_for(PROGRAM))))
        assert next(events).progress.state == STATE_QUEUED
    *progress, last = events
    names = sorted(kernel.name for event in progress for kernel in event.progress.kernels)
    assert len(names) == 2
    assert names == sorted(kernel.name for kernel in last.response.results[0].kernels)
    assert (progress[-1].progress.kernels_done, progress[-1].progress.kernels_total) == (2, 2)


def test_submitted_work_goes_on_when_its_gateway_dies(own_farm, stubs):
    request = request_for(fresh(PROGRAM))
    with held_up(own_farm):
        submission = submit(stubs[1], request)
        own_farm.gateways[1].kill()
    try:
        for _ in range(2):
            (result,) = results_of(stubs[0], submission)
            assert "module.vmfb" in [artifact.name for artifact in result.artifacts]
    finally:
        own_farm.gateways[1].start()
        own_farm.wait_until_ready()


def test_cancel_ends_one_submission_and_spares_another_that_shares_its_work(own_farm, stubs):
    request = request_for(fresh())
    with held_up(own_farm):
        withdrawn, kept = submit(stubs[0], request), submit(stubs[0], request)
        stubs[1].Cancel(CancelRequest(id=withdrawn))
        assert results_of(stubs[0], withdrawn)[0].failure.kind == FAILURE_KIND_CANCELLED
    assert results_of(stubs[0], kept)[0].artifacts


def test_work_is_cancelled_when_its_last_caller_leaves_unless_it_runs_alone(own_farm, stubs):
    with held_up(own_farm):
        alone = submit(stubs[0], request_for(fresh(), priority=PRIORITY_BATCH))
        watched = submit(stubs[0], request_for(fresh()), needs_watcher=True)
        watches = [stubs[0].Watch(WatchRequest(id=each)) for each in (alone, watched)]
        for watch in watches:
            next(watch)
        call = stubs[0].Compile.future(request_for(fresh()))
        wait_until(lambda: queued(own_farm) == (2, 1), "three jobs")
        for each in (call, *watches):
            each.cancel()
        wait_until(lambda: queued(own_farm) == (0, 1), "the jobs without a caller to go")
    assert results_of(stubs[0], alone)[0].artifacts


def test_an_interactive_request_promotes_an_equal_batch_job(own_farm, stubs):
    source = fresh()
    with held_up(own_farm):
        submit(stubs[0], request_for(source, priority=PRIORITY_BATCH))
        assert queued(own_farm) == (0, 1)
        submission = submit(stubs[1], request_for(source))
        assert queued(own_farm) == (1, 0)
    assert results_of(stubs[0], submission)[0].artifacts


@pytest.mark.parametrize("submission", ["", "0" * 32, "a:b*"])
def test_an_unknown_id_is_not_found(stubs, submission):
    with refused(StatusCode.NOT_FOUND):
        results_of(stubs[0], submission)
    with refused(StatusCode.NOT_FOUND):
        stubs[0].Cancel(CancelRequest(id=submission))
