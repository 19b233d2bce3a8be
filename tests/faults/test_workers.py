"""One fault at a time, on two workers with a slot each."""

import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hintfarm_pipelines
from hintfarm import Client
from hintfarm.v1.compile_pb2 import (
    FAILURE_KIND_CANCELLED,
    FAILURE_KIND_CRASH,
    FAILURE_KIND_MEMORY,
    FAILURE_KIND_TIMEOUT,
)
from hintfarm_store.schema import DEFAULT_TIMING
from tests.faults.work import (
    FAULTS,
    SLOW,
    TARGETS,
    counter,
    events,
    generation,
    is_idle,
    start_slow_kernel,
    step_folders,
    tiny,
    wait_until_gone,
)
from tests.support.farm import Farm
from tests.support.processes import hintfarm_server, wait_until


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    flags = ("--memory-limit", "1GiB")
    with Farm(tmp_path_factory.mktemp("pair"), workers=2, slots=1, worker_flags=flags) as farm:
        yield farm


@pytest.fixture
def client(pair):
    for worker in pair.workers:
        if worker.process.poll() is not None:
            worker.start()
            worker.wait_until(lambda: len(generation(worker, 2)) == 1, "the worker to start")  # noqa: B023
    pair.wait_until_ready()
    with Client(pair.address) as client:
        yield client


def wait_for_takeover(farm, client, lost):
    start = time.monotonic()
    [other] = [worker for worker in farm.workers if worker is not lost]
    wait_until(lambda: any(each.running for each in client.status().workers if each.name == other.name))
    print(f"running elsewhere after {time.monotonic() - start:.1f} s")
    return other


def test_healthy_requests_succeed_in_a_stream_of_crashing_slow_and_huge_ones(pair, client, full):
    hostile = {
        FAILURE_KIND_CRASH: (FAULTS / "crash_torch_i8_cast.mlir", 120),
        FAILURE_KIND_TIMEOUT: (SLOW, 1),
        FAILURE_KIND_MEMORY: (FAULTS / "memory_const_iota.mlir", 120),
    }
    enough, slots = threading.Event(), [generation(worker, 1) for worker in pair.workers]

    def stream(kind):
        source, timeout = hostile[kind]
        kinds = []
        while not (kinds and enough.is_set()):
            kinds.append(client.compile(source, TARGETS, timeout=timeout)[0].failure.kind)
        return kinds

    with ThreadPoolExecutor(8) as pool:
        streams = {kind: pool.submit(stream, kind) for kind in hostile}
        try:
            numbers = range(200 if full else 15)
            healthy = list(pool.map(lambda number: client.compile(tiny(number), TARGETS)[0], numbers))
        finally:
            enough.set()
    assert [result.failure for result in healthy] == [None] * len(healthy)
    assert {kind: set(each.result()) for kind, each in streams.items()} == {kind: {kind} for kind in hostile}
    assert [generation(worker, 1) for worker in pair.workers] == slots
    print(f"{len(healthy)} healthy requests beside {[len(each.result()) for each in streams.values()]}")


def test_a_frozen_workers_job_moves_and_cancelling_ends_its_compiler(pair, client):
    submission, frozen = start_slow_kernel(client, pair.workers, timeout=200)
    frozen.freeze()
    other = wait_for_takeover(pair, client, frozen)
    stale = generation(frozen, 3)
    frozen.thaw()
    wait_until_gone(stale)
    compilers = wait_until(lambda: generation(other, 3))
    client.cancel(submission)
    assert client.watch(submission)[0].failure.kind == FAILURE_KIND_CANCELLED
    wait_until_gone(compilers)
    wait_until(lambda: not any(step_folders(pair.folder / worker.name) for worker in pair.workers))
    assert is_idle(pair.redis)


def test_a_killed_workers_job_moves_and_it_leaves_no_process_or_file(pair, client):
    submission, killed = start_slow_kernel(client, pair.workers, timeout=200)
    family, [folder] = killed.family(), (pair.folder / killed.name).iterdir()
    killed.kill()
    wait_for_takeover(pair, client, killed)
    client.cancel(submission)
    wait_until_gone(family)
    assert folder.exists()
    killed.start()
    killed.wait_until(lambda: not folder.exists(), "its successor to clean up")


def test_a_killed_slot_is_replaced(pair, client):
    families = [worker.family()[1:] for worker in pair.workers]
    for worker in pair.workers:
        [slot] = wait_until(lambda: generation(worker, 1))  # noqa: B023
        slot.kill()
    assert client.compile(tiny(1000), TARGETS)[0].ok
    wait_until_gone([process for family in families for process in family])


def test_sigterm_drains_and_a_step_longer_than_its_lease_runs_once(pair, client):
    requeued = counter(pair.redis, "jobs|requeued")
    submission, worker = start_slow_kernel(client, pair.workers, timeout=2 * DEFAULT_TIMING.lease)
    family = worker.family()
    # As a supervisor does that signals the slots too.
    for process in family[:1] + generation(worker, 1):
        process.send_signal(signal.SIGTERM)
    assert worker.process.wait(120) == 0
    assert client.watch(submission)[0].failure.kind == FAILURE_KIND_TIMEOUT
    assert counter(pair.redis, "jobs|requeued") == requeued
    last = [event for event in events(worker) if event["event"] == "step ended"][-2]
    assert (last["step"], last["outcome"], last["attempt"]) == ("kernel", "timeout", 1)
    assert last["job"] in [event.get("job") for event in events(pair.gateways[0])]
    assert worker.name not in [each.name for each in client.status().workers]
    assert list((pair.folder / worker.name).iterdir()) == []
    wait_until_gone(family)


def test_a_second_signal_abandons_the_running_step(pair):
    with Client(pair.address) as client:
        submission, worker = start_slow_kernel(client, pair.workers, timeout=3000)
        family = worker.family()
        worker.process.terminate()
        worker.process.send_signal(signal.SIGINT)
        assert worker.process.wait(120) == 0
        client.cancel(submission)
    wait_until_gone(family)
    assert list((pair.folder / worker.name).iterdir()) == []


def test_a_worker_whose_code_changes_on_disk_stops_before_it_compiles_with_the_new_code(tmp_path):
    package = Path(hintfarm_pipelines.__path__[0])
    copy = shutil.copytree(package, tmp_path / "code" / package.name)
    with Farm(tmp_path, workers=0) as farm, Client(farm.address) as client:
        flags = (*farm.store_flags(), "--slots", 1, "--scratch", tmp_path)
        environment = {"PYTHONPATH": str(copy.parent)}
        with hintfarm_server("worker", *flags, log=tmp_path / "worker.log", env=environment) as worker:
            worker.wait_until(lambda: client.status().workers, "the worker to join")
            assert client.compile(tiny(1), TARGETS).ok
            with (copy / "steps.py").open("a") as module:
                module.write("CHANGED = True\n")
            generation(worker, 2)[0].kill()
            client.submit(tiny(2), TARGETS)
            assert worker.process.wait(60) == 0
            assert "has changed on disk" in worker.output()
            assert worker.output().count("step ended") == 3
