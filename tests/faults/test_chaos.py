"""Two gateways and three workers, whose processes are killed, frozen and upgraded while requests run."""

import itertools
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from hintfarm import Client
from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_store.schema import DEFAULT_TIMING, PREFIX
from tests.faults.work import (
    TARGETS,
    counter,
    generation,
    is_idle,
    step_folders,
    tiny,
    wait_until_gone,
    weighty,
)
from tests.promises.installs import RELEASES, Release
from tests.support.disks import SmallDisk
from tests.support.farm import Farm
from tests.support.processes import free_port, hintfarm_server, wait_until
from tests.support.seaweed import Seaweed

# A worker's own processes, by their depth under it.
PARTS = {"main": 0, "slot": 1, "fork server": 2, "compiler": 3}
EVERY_FAULT = list(itertools.product(("kill", "freeze"), ("gateway", "worker", "redis", *PARTS)))
SHORT_FAULTS = [*itertools.product(("kill", "freeze"), ("gateway", "worker", "redis")), ("kill", "compiler")]
STORE_FAULTS = {"s3": [("kill", "blob store"), ("freeze", "blob store")], "folder": [("fill", "blob store")]}


class Chaos:
    def __init__(self, farm, store, chance):
        self.store = store
        self.farm = farm
        self.chance = chance
        self.doomed = []
        self.done = Counter()

    @contextmanager
    def fault(self, how, what):
        singles = {"redis": [self.farm.redis], "blob store": [self.store]}
        servers = {"gateway": self.farm.gateways, **singles}.get(what) or self._busy_workers()
        server = self.chance.choice(servers)
        if what in PARTS:
            with self._on_part(how, server, PARTS[what]):
                yield
        elif how == "fill":
            server.fill()
            yield
            server.free()
        elif how == "kill":
            self.doomed += server.family()
            server.kill()
            yield
            server.start()
        else:
            server.freeze()
            yield
            server.thaw()
        self.done[how, what] += 1

    @contextmanager
    def _on_part(self, how, worker, depth):
        def strike():
            for each in (worker, *self.farm.workers):
                for process in generation(each, depth):
                    with suppress(psutil.NoSuchProcess):
                        family = process.children(recursive=True)
                        process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGSTOP)
                        return each, process, family
            return None

        worker, process, family = wait_until(strike, "a process to strike")
        yield
        if how == "freeze":
            with suppress(psutil.NoSuchProcess):
                process.resume()
            return
        self.doomed += family
        if depth == 0:
            worker.process.wait()
            worker.start()

    def _busy_workers(self):
        redis = self.farm.redis.client
        names = {
            redis.hget(f"{PREFIX}job:{job.decode()}", "worker") for job in redis.hvals(f"{PREFIX}claims")
        }
        return [each for each in self.farm.workers if each.name.encode() in names] or self.farm.workers


def source_of(number):
    return weighty(number) if number % 7 == 0 else tiny(number)


def ask(client, number):
    """In each of the three ways to wait. A job that was submitted to run alone is never asked for again."""
    source = source_of(number)
    if number % 3 == 0:
        return client.watch(client.submit(source, TARGETS))[0]
    return client.compile(source, TARGETS, on_progress=(lambda _: None) if number % 3 == 1 else None)[0]


@pytest.mark.timeout(3000)
@pytest.mark.parametrize("kind", ["s3", "folder"])
def test_every_job_is_answered_once_and_as_in_a_quiet_run(tmp_path, compile_local, full, request, kind):
    chance = random.Random(request.config.getoption("chaos_seed"))
    faults = 3 * STORE_FAULTS[kind] if full else list(STORE_FAULTS[kind])
    faults += (2 * EVERY_FAULT if full else SHORT_FAULTS) if kind == "s3" else []
    jobs = len(faults) * (14 if full else 4)
    chance.shuffle(faults)
    store = Seaweed(tmp_path / "s3") if kind == "s3" else SmallDisk(tmp_path / "disk", 500)
    place = (
        {"blob_store": "s3://farm", "env": store.variables} if kind == "s3" else {"blob_store": store.path}
    )
    with (
        store,
        Farm(tmp_path, gateways=2, workers=3 if kind == "s3" else 1, slots=1, **place) as farm,
        Client(farm.addresses, retry_timeout=240) as one,
        Client(farm.addresses[::-1], retry_timeout=240) as two,
        ThreadPoolExecutor(64) as pool,
    ):
        chaos, answers = Chaos(farm, store, chance), {}
        for turn, (how, what) in enumerate(faults):
            numbers = range(turn * jobs // len(faults), (turn + 1) * jobs // len(faults))
            asked = {number: pool.submit(ask, (one, two)[number % 2], number) for number in numbers}
            answers |= asked
            wait_until(lambda: farm.redis.client.exists(f"{PREFIX}claims"), "a step to run", 120)
            with chaos.fault(how, what):
                # Some faults pass within a lease, and some outlast it.
                time.sleep(chance.choice([0.2, 1, DEFAULT_TIMING.lease + 2]) if full else chance.random())
            # The next fault comes while the farm is still recovering from this one.
            while sum(answer.done() for answer in asked.values()) < len(asked) // 2:
                assert wait([each for each in asked.values() if not each.done()], 120, "FIRST_COMPLETED").done
        results = {number: answer.result(timeout=240) for number, answer in answers.items()}

        assert {number: result.failure for number, result in results.items() if not result.ok} == {}
        wait_until(lambda: is_idle(farm.redis), "the last job to end")
        # Each kernel was committed at most once. One whose worker died between storing it and committing it
        # is found in the cache, and so not counted.
        assert jobs - len(faults) * 3 <= one.status().cache.steps_run["kernel"] <= jobs
        wait_until_gone(chaos.doomed)
        wait_until(lambda: not any(step_folders(tmp_path / each.name) for each in farm.workers), "no files")
        metrics = {
            name: counter(farm.redis, f"jobs|{name}")
            for name in ("requeued", "released", "fenced", "cancelled")
        }
        print(f"{len(results)} jobs, {chaos.done.total()} faults, {metrics}")

    assert len({result.binary() for result in results.values()}) == jobs
    for number, result in results.items():
        quiet = compile_local(source_of(number), *TARGETS)
        assert result.artifacts == {artifact.name: artifact.data for artifact in quiet.artifacts}


@pytest.mark.timeout(3000)
@pytest.mark.slow
def test_an_upgrade_from_the_release_under_load_loses_no_job(tmp_path, compile_local, full):
    """It follows docs/operations.md: the gateways one at a time, and then the workers."""
    (tmp_path / "release").mkdir()
    release, jobs = Release(tmp_path / "release", RELEASES[-1]), 120 if full else 20
    with Farm(tmp_path, gateways=0, workers=0, slots=1) as farm, ExitStack() as stack:

        def released(*arguments):
            log = tmp_path / f"released-{arguments[0]}.log"
            return stack.enter_context(
                hintfarm_server(*arguments, "--redis", farm.redis.url, log=log, env=release.variables)
            )

        addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
        gateways = [released("gateway", "--listen", each, "--drain-seconds", 0) for each in addresses]
        worker = released("worker", "--slots", 1, "--scratch", tmp_path)
        client = stack.enter_context(Client(addresses, connect_timeout=120, retry_timeout=240))
        wait_until(lambda: client.status().workers, "the released worker")
        pool, answers = stack.enter_context(ThreadPoolExecutor(jobs)), []

        def load():
            answers.extend(pool.submit(ask, client, n) for n in range(len(answers), len(answers) + jobs // 4))

        load()
        answers[1].result()
        # These are still queued when their worker leaves.
        worker.freeze()
        submitted = {number: client.submit(source_of(number), TARGETS) for number in range(jobs, jobs + 4)}
        for old, address in zip(gateways, addresses, strict=True):
            load()
            assert old.stop() == 0
            farm.add_gateway(address=address)
        farm.add_worker()
        load()
        worker.process.terminate()
        worker.thaw()
        assert worker.process.wait(120) == 0
        results = dict(enumerate(answer.result(timeout=240) for answer in answers))
        results |= {number: client.watch(each)[0] for number, each in submitted.items()}
        wait_until(lambda: is_idle(farm.redis), "the last job to end")

    assert {number: result.failure for number, result in results.items() if not result.ok} == {}
    by_release = [number for number, result in results.items() if result.report.compiler != COMPILER]
    assert by_release
    assert not set(by_release) & set(submitted)
    for number in by_release:
        (tmp_path / f"{number}.mlir").write_text(source_of(number))
    (tmp_path / "build.toml").write_text(
        f'format_version = 1\n[[build]]\nsources = "*.mlir"\ntargets = {TARGETS}'
    )
    release.cli("build", tmp_path / "build.toml", "--local", "-o", tmp_path / "quiet")
    for number, result in results.items():
        if number in by_release:
            quiet = {
                name: (tmp_path / f"quiet/{number}/{TARGETS[0]}/{name}").read_bytes()
                for name in result.artifacts
            }
        else:
            quiet = {each.name: each.data for each in compile_local(source_of(number), *TARGETS).artifacts}
        assert result.artifacts == quiet
