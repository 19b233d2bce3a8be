"""A call outlasts the processes of a real farm."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import hintfarm
from hintfarm._address import Address
from tests.support.cli import new_dispatch
from tests.support.farm import Farm
from tests.support.meddler import Meddler, refuse
from tests.support.processes import free_port, wait_until


@pytest.fixture(scope="module")
def own_farm(tmp_path_factory):
    with Farm(tmp_path_factory.mktemp("farm"), gateways=2, slots=1) as farm:
        yield farm


def queued(farm):
    return sum(queue.interactive + queue.batch for queue in farm.status().queues)


def compile_through(fault, farm, client, **keywords):
    """Compile, with the fault while the job waits for its worker."""
    [worker] = farm.workers
    with ThreadPoolExecutor(1) as pool:
        worker.freeze()
        try:
            call = pool.submit(client.compile, new_dispatch(), ["gfx942"], deadline=120, **keywords)
            wait_until(lambda: call.done() or queued(farm), "the job to be queued")
            fault()
        finally:
            worker.thaw()
        return call.result()


@pytest.mark.parametrize("on_progress", [None, lambda _: None], ids=["Compile", "Watch"])
def test_a_first_call_waits_for_its_killed_gateway_to_return(own_farm, on_progress):
    gateway = own_farm.gateways[1]

    def restart():
        gateway.kill()
        gateway.start()

    with hintfarm.Client(gateway.address, connect_timeout=0) as client:
        assert compile_through(restart, own_farm, client, on_progress=on_progress).ok


def test_a_call_leaves_a_frozen_gateway_for_another(own_farm, monkeypatch):
    monkeypatch.setattr("random.randrange", lambda _: 1)
    try:
        with hintfarm.Client(own_farm.addresses) as client:
            assert compile_through(own_farm.gateways[1].freeze, own_farm, client).ok
    finally:
        own_farm.gateways[1].thaw()


def test_a_call_outlasts_a_restart_of_redis(own_farm):
    def restart():
        own_farm.redis.kill()
        own_farm.redis.start()

    with hintfarm.Client(own_farm.address) as client:
        assert compile_through(restart, own_farm, client).ok


def test_a_farm_that_stays_away_is_given_up(own_farm):
    gateway = own_farm.add_gateway()
    with hintfarm.Client(gateway.address, connect_timeout=10**6, retry_timeout=0.3) as client:
        assert client.capabilities().targets
        own_farm.remove(gateway)
        with pytest.raises(ConnectionError, match=gateway.address):
            client.capabilities(deadline=60)


def client_of_name(monkeypatch, *records, **settings):
    """A client of a name with several records, as gRPC sees one once it has resolved it."""
    name = Address(f"ipv4:{','.join(records)}", tls=False, local=False)
    monkeypatch.setattr("hintfarm._connect.parse_addresses", lambda *_: [name])
    return hintfarm.Client("farm", **settings)


def test_a_retry_goes_to_another_gateway_of_the_name(own_farm, monkeypatch):
    with Meddler(own_farm.stub()) as sick:
        sick.faults["GetStatus"] = [refuse("UNAVAILABLE")] * 1000
        with client_of_name(monkeypatch, sick.address, own_farm.address) as client:
            wait_until(lambda: client.status().workers and len(sick.received["GetStatus"]) > 1)


def test_a_name_with_no_gateway_is_given_up_without_the_long_patience(monkeypatch):
    records = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    with (
        client_of_name(monkeypatch, *records, connect_timeout=0.2, retry_timeout=10**6) as client,
        pytest.raises(hintfarm.UnavailableError),
    ):
        client.status(deadline=30)
