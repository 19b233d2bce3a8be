import http.client
import json
from collections import Counter
from contextlib import closing

import pytest
from grpc import StatusCode
from prometheus_client.parser import text_string_to_metric_families

from hintfarm.v1.farm_pb2 import CancelRequest, SubmitRequest
from hintfarm.v1.status_pb2 import GetStatusRequest
from tests.gateway.calls import DISPATCH, fresh, held_up, queued, refused, request_for
from tests.support.farm import is_serving
from tests.support.processes import free_port, wait_until


@pytest.fixture(scope="module")
def watched(own_farm):
    """A gateway with an admin port."""
    port = free_port()
    gateway = own_farm.add_gateway("--admin-listen", f"127.0.0.1:{port}")
    gateway.admin_port = port
    return gateway


def get(gateway, path):
    with closing(http.client.HTTPConnection("127.0.0.1", gateway.admin_port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def metric(gateway, name, **labels):
    families = text_string_to_metric_families(get(gateway, "/metrics")[1])
    samples = [
        sample for family in families for sample in family.samples if sample.name == f"hintfarm_{name}"
    ]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_metrics_count_hits_failures_refusals_and_time(own_farm, watched):
    def totals():
        hits, misses = (metric(watched, f"cache_{name}_total", kind="compile") for name in ("hits", "misses"))
        return Counter(hits=hits, misses=misses, failures=metric(watched, "failures_total", kind="parse"))

    # A gateway hands in its counts when it is asked for the status.
    for gateway in own_farm.gateways:
        own_farm.stub(gateway).GetStatus(GetStatusRequest())
    stub, before = own_farm.stub(watched), totals()
    for source in (*[fresh()] * 3, b"not MLIR"):
        stub.Compile(request_for(source))
    with refused(StatusCode.INVALID_ARGUMENT):
        stub.Compile(request_for(DISPATCH, "gfx943"))
    wait_until(lambda: totals() - before == {"hits": 2, "misses": 2, "failures": 1}, "the counts")
    assert metric(watched, "refusals_total", code="INVALID_ARGUMENT") == 1
    assert metric(watched, "worker_slots") == 1
    for name in ("compile_seconds_saved_total", "stage_seconds_total", "queue_wait_seconds_count"):
        assert metric(watched, name) > 0, name
    with held_up(own_farm):
        submission = stub.Submit(SubmitRequest(request=request_for(fresh()))).id
        assert metric(watched, "queue_depth", priority="interactive") == 1
        stub.Cancel(CancelRequest(id=submission))


def test_rare_events_are_exported_before_they_happen(watched):
    text = get(watched, "/metrics")[1]
    for series in ('{kind="worker_lost"} 0', '{event="fenced"} ', '{code="RESOURCE_EXHAUSTED"} 0'):
        assert series in text


def test_a_job_has_one_id_in_the_logs_of_gateway_and_worker(own_farm):
    def jobs_of(server):
        return {json.loads(line).get("job") for line in server.output().splitlines()} - {None}

    before = jobs_of(own_farm.gateways[0])
    own_farm.stub().Compile(request_for(fresh()))
    (job,) = jobs_of(own_farm.gateways[0]) - before
    assert job in jobs_of(own_farm.workers[0])


def test_sigterm_lets_calls_finish_and_takes_no_new_ones(own_farm):
    gateway = own_farm.add_gateway("--drain-seconds", 200)
    with held_up(own_farm):
        call = own_farm.stub(gateway).Compile.future(request_for(fresh()))
        wait_until(lambda: queued(own_farm) == (1, 0), "the job")
        gateway.process.terminate()
        wait_until(lambda: not is_serving(gateway.address), "the gateway to stop serving")
    assert call.result().results[0].artifacts
    assert gateway.process.wait(60) == 0
    own_farm.remove(gateway)


def test_a_call_that_outlasts_the_drain_is_told_to_call_again(own_farm):
    gateway, request = own_farm.add_gateway("--drain-seconds", 0.1), request_for(fresh())
    with held_up(own_farm):
        call = own_farm.stub(gateway).Compile.future(request)
        wait_until(lambda: queued(own_farm) == (1, 0), "the job")
        assert gateway.stop() == 0
        assert call.code() == StatusCode.UNAVAILABLE
    assert own_farm.stub().Compile(request).results[0].artifacts
    assert "Traceback" not in gateway.output()
    own_farm.remove(gateway)


def test_an_idle_gateway_exits_when_told_to(own_farm):
    gateway = own_farm.add_gateway("--exit-when-idle", 0.2, wait=False)
    assert gateway.process.wait(60) == 0
    own_farm.remove(gateway)


def test_health_and_readiness_follow_redis_and_liveness_does_not(own_farm, watched):
    assert [get(watched, path)[0] for path in ("/readyz", "/healthz", "/other")] == [200, 200, 404]
    assert metric(watched, "redis_up") == 1
    own_farm.redis.kill()
    try:
        wait_until(lambda: not is_serving(watched.address), "health to fail")
        assert [get(watched, path)[0] for path in ("/readyz", "/healthz")] == [503, 200]
        assert metric(watched, "redis_up") == 0
        with refused(StatusCode.UNAVAILABLE):
            own_farm.stub(watched).Compile(request_for(DISPATCH))
    finally:
        own_farm.redis.start()
    wait_until(lambda: is_serving(watched.address), "health to return")
