"""A real farm of the test's own: Redis, gateways and workers, each a process."""

import itertools
import sys
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from hintfarm.v1.farm_pb2_grpc import FarmServiceStub
from hintfarm.v1.status_pb2 import GetStatusRequest
from tests.support.processes import Server, free_port, hintfarm_server
from tests.support.redis import RedisServer

# Each channel makes its own connection, and makes it again soon after a gateway's restart.
CHANNEL_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
)


def is_serving(address):
    with grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel:
        try:
            answer = HealthStub(channel).Check(HealthCheckRequest(), timeout=10)
        except grpc.RpcError:
            return False
    return answer.status == HealthCheckResponse.SERVING


class Farm:
    """A context manager, ready when it is entered. Logs go to `folder`.

    `gateways` and `workers` are lists of `Server`; `kill()` and then `start()` restarts one in its place.
    The first gateway answers `address`, and has to do so without credentials: add others for TLS or tenants.
    """

    def __init__(
        self,
        folder,
        gateways=1,
        workers=1,
        slots=2,
        gateway_flags=(),
        worker_flags=(),
        redis_settings=(),
        blob_store=None,
        env=None,
    ):
        self.folder = folder
        self.gateways, self.workers = [], []
        self.blob_store = blob_store or folder / "blobs"
        self._slots, self._env = slots, env
        self._worker_names = map("worker-{}".format, itertools.count())
        self._stack = ExitStack()
        try:
            self.redis = self._stack.enter_context(RedisServer(*redis_settings))
            for _ in range(gateways):
                self.add_gateway(*gateway_flags, wait=False)
            for _ in range(workers):
                self.add_worker(*worker_flags, wait=False)
            self.wait_until_ready()
        except BaseException:
            self.close()
            raise

    @property
    def address(self):
        return self.gateways[0].address

    @property
    def addresses(self):
        return [gateway.address for gateway in self.gateways]

    def store_flags(self):
        return ["--redis", self.redis.url, "--blob-store", self.blob_store]

    def stub(self, gateway=None):
        """The generated stub, for a gateway or else the first."""
        channel = grpc.insecure_channel((gateway or self.gateways[0]).address, CHANNEL_OPTIONS)
        return FarmServiceStub(self._stack.enter_context(channel))

    def status(self):
        with grpc.insecure_channel(self.address, CHANNEL_OPTIONS) as channel:
            return FarmServiceStub(channel).GetStatus(GetStatusRequest(), timeout=60, wait_for_ready=True)

    def add_gateway(self, *flags, wait=True, address=None):
        """Start a gateway on a loopback port, which is its `.address`."""
        address = address or f"127.0.0.1:{free_port()}"
        log = self.folder / f"gateway-{address.partition(':')[2]}.log"
        gateway = hintfarm_server(
            "gateway", *self.store_flags(), "--listen", address, *flags, log=log, env=self._env
        )
        gateway.address = address
        self.gateways.append(self._stack.enter_context(gateway))
        if wait:
            self._wait_for_gateway(gateway)
        return gateway

    def add_worker(self, *flags, python=sys.executable, wait=True):
        """Start a worker. `python` may be that of an environment with another compiler version."""
        name = next(self._worker_names)
        scratch = self.folder / name
        scratch.mkdir(exist_ok=True)
        settings = [*self.store_flags(), "--name", name, "--slots", self._slots, "--scratch", scratch]
        command = [python, "-m", "hintfarm", "worker", *settings, "--allow-unconfined", *flags]
        worker = Server(command, self.folder / f"{name}.log", self._env)
        worker.name = name
        self.workers.append(self._stack.enter_context(worker))
        if wait:
            self._wait_for_worker(worker)
        return worker

    def remove(self, server):
        """Kill a gateway or a worker for good."""
        server.close()
        (self.gateways if server in self.gateways else self.workers).remove(server)

    def restart(self):
        """Kill every process, and start them again on the same data and addresses."""
        for server in (*self.gateways, *self.workers):
            server.close()
        self.redis.kill()
        for server in (self.redis, *self.gateways, *self.workers):
            server.start()
        self.wait_until_ready()

    def wait_until_ready(self):
        for gateway in self.gateways:
            self._wait_for_gateway(gateway)
        for worker in self.workers:
            self._wait_for_worker(worker)

    def close(self):
        self._stack.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _wait_for_gateway(self, gateway):
        if "--tls-cert" in gateway.command:
            gateway.wait_until(lambda: '"listening"' in gateway.output(), "the gateway to listen")
        else:
            gateway.wait_until(lambda: is_serving(gateway.address), "the gateway to serve")

    def _wait_for_worker(self, worker):
        worker.wait_until(
            lambda: any(each.name == worker.name for each in self.status().workers), "the worker to join"
        )


@pytest.fixture(scope="session")
def farm(tmp_path_factory):
    """One gateway and one worker with two slots. Its cache is shared: make a source unique for a miss."""
    with Farm(tmp_path_factory.mktemp("farm")) as running:
        yield running
