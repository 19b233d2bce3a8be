"""A farm over several hosts, each a network namespace. Needs root, and runs only with --full."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from hintfarm import Client
from hintfarm.v1.compile_pb2 import FAILURE_KIND_CANCELLED
from tests.faults.sentinel import SERVICE, SentinelServer
from tests.faults.work import TARGETS, generation, is_idle, start_slow_kernel, tiny, wait_until_gone
from tests.support.processes import hintfarm_server, wait_until
from tests.support.redis import RedisServer

HOSTS = ("master", "replica", "gateway", "worker0", "worker1")


class Network:
    """Hosts on one switch, which is in a namespace too: the machine's own network is not touched."""

    def __init__(self, stack):
        self._prefix = f"hintfarm-{os.getpid()}-"
        for name in ("switch", *HOSTS):
            subprocess.run(["ip", "netns", "add", self._prefix + name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", self._prefix + name], check=True)
        self._ip("switch", "link add bridge0 up type bridge")
        for host in HOSTS:
            self._ip("switch", f"link add to-{host} up type veth peer name eth0 netns {self._prefix}{host}")
            for command in (
                f"address add {self.address(host)}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            ):
                self._ip(host, command)
            self.connect(host)

    def address(self, host):
        return f"192.0.2.{HOSTS.index(host) + 1}"

    def on(self, host):
        return ["ip", "netns", "exec", self._prefix + host]

    def connect(self, host):
        self._ip("switch", f"link set to-{host} master bridge0")

    def cut(self, host):
        """The link stays up and packets vanish, so no one is told."""
        self._ip("switch", f"link set to-{host} nomaster")

    def _ip(self, name, command):
        subprocess.run(["ip", "-n", self._prefix + name, *command.split()], check=True)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def start_redis(network, run):
    def server(host, *more):
        place = ("--bind", network.address(host), "--port", 6379, "--protected-mode", "no")
        return run(RedisServer(*place, "--repl-diskless-sync-delay", 0, *more, prefix=network.on(host)))

    master = (network.address("master"), 6379)
    server("master")
    replica = server("replica", "--replicaof", *master)
    sentinels = [
        run(SentinelServer(master, 2, f"bind {network.address(host)}", "port 26379", prefix=network.on(host)))
        for host in HOSTS[:3]
    ]
    for sentinel in sentinels:
        sentinel.wait_until_able_to_fail_over(peers=2)
    return replica, f"redis+sentinel://{','.join(map(network.address, HOSTS[:3]))}/{SERVICE}"


@pytest.mark.timeout(900)
def test_a_farm_survives_a_workers_partition_and_a_failover(stack, tmp_path, compile_local):
    network, run = Network(stack), stack.enter_context
    replica, url = start_redis(network, run)

    def start(host, *arguments):
        log = tmp_path / f"{host}.log"
        server = run(hintfarm_server(*arguments, "--redis", url, log=log, prefix=network.on(host)))
        server.name = host
        return server

    def running():
        return {each.name: each.running for each in client.status().workers}

    # A Unix socket reaches across namespaces.
    start("gateway", "gateway", "--listen", f"unix:{tmp_path}/gateway")
    workers = [
        start(host, "worker", "--slots", 1, "--name", host, "--scratch", tmp_path) for host in HOSTS[3:]
    ]
    client = run(Client(f"unix:{tmp_path}/gateway", connect_timeout=120, retry_timeout=120))
    wait_until(lambda: len(running()) == 2, "both workers to join", 120)

    submission, cut_off = start_slow_kernel(client, workers, timeout=600)
    [other] = [worker for worker in workers if worker is not cut_off]
    stale, moment = generation(cut_off, 3), time.monotonic()
    network.cut(cut_off.name)
    wait_until(lambda: running().get(other.name), "the job to move")
    print(f"after the partition, running elsewhere in {time.monotonic() - moment:.1f} s")
    network.connect(cut_off.name)
    wait_until_gone(stale)
    # The other worker's only slot is taken, so this shows that the returned one serves again.
    assert client.compile(tiny(0), TARGETS, deadline=120)[0].ok
    client.cancel(submission)
    assert client.watch(submission)[0].failure.kind == FAILURE_KIND_CANCELLED

    with ThreadPoolExecutor(16) as pool:
        answers = {n: pool.submit(client.compile, tiny(n), TARGETS, deadline=300) for n in range(1, 61)}
        answers[5].result()
        network.cut("master")
        moment = time.monotonic()
        client.compile(tiny(100), TARGETS, deadline=120).raise_on_failure()
        print(f"after the master's loss, a new request was answered in {time.monotonic() - moment:.1f} s")
    assert replica.client.info()["role"] == "master"
    for number, answer in answers.items():
        assert answer.result()[0].binary() == compile_local(tiny(number), *TARGETS).artifacts[0].data
    network.connect("master")
    assert client.compile(tiny(101), TARGETS, deadline=120)[0].ok
    wait_until(lambda: is_idle(replica) and len(running()) == 2, "the farm to be whole and idle")
