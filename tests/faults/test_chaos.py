"""Two gateways and three workers, whose processes are killed and frozen while requests run."""

import itertools
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import psutil
import pytest

from hintfarm import Client
from hintfarm_store.schema import DEFAULT_TIMING, PREFIX
from tests.faults.work import TARGETS, counter, generation, is_idle, step_folders, tiny, wait_until_gone
from tests.support.farm import Farm
from tests.support.processes import wait_until

# A worker's own processes, by their depth under it.
PARTS = {"main": 0, "slot": 1, "fork server": 2, "compiler": 3}
EVERY_FAULT = list(itertools.product(("kill", "freeze"), ("gateway", "worker", "redis", *PARTS)))
SHORT_FAULTS = [*itertools.product(("kill", "freeze"), ("gateway", "worker", "redis")), ("kill", "compiler")]


class Chaos:
    def __init__(self, farm, chance):
        self.farm = farm
        self.chance = chance
        self.doomed = []
        self.done = Counter()

    @contextmanager
    def fault(self, how, what):
        servers = {"gateway": self.farm.gateways, "redis": [self.farm.redis]}.get(
            what
        ) or self._busy_workers()
        server = self.chance.choice(servers)
        if what in PARTS:
            with self._on_part(how, server, PARTS[what]):
                yield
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


def ask(client, number):
    """In each of the three ways to wait. A job that was submitted to run alone is never asked for again."""
    if number % 3 == 0:
        return client.watch(client.submit(tiny(number), TARGETS))[0]
    return client.compile(tiny(number), TARGETS, on_progress=(lambda _: None) if number % 3 == 1 else None)[0]


@pytest.mark.timeout(3000)
def test_every_job_is_answered_once_and_as_in_a_quiet_run(tmp_path, compile_local, full, request):
    chance = random.Random(request.config.getoption("chaos_seed"))
    jobs, faults = (500, 2 * EVERY_FAULT) if full else (42, list(SHORT_FAULTS))
    chance.shuffle(faults)
    with (
        Farm(tmp_path, gateways=2, workers=3, slots=1) as farm,
        Client(farm.addresses, retry_timeout=240) as one,
        Client(farm.addresses[::-1], retry_timeout=240) as two,
        ThreadPoolExecutor(64) as pool,
    ):
        chaos, answers = Chaos(farm, chance), {}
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
        metrics = {name: counter(farm.redis, f"jobs|{name}") for name in ("requeued", "fenced", "cancelled")}
        print(f"{len(results)} jobs, {chaos.done.total()} faults, {metrics}")

    assert len({result.binary() for result in results.values()}) == jobs
    for number, result in results.items():
        quiet = compile_local(tiny(number), *TARGETS)
        assert result.artifacts == {artifact.name: artifact.data for artifact in quiet.artifacts}
