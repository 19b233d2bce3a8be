"""Runs the gateway's process: it listens, publishes its health, and drains on shutdown."""

import asyncio
import errno
import gc
import signal
import socket
import time
from contextlib import ExitStack, suppress

import grpc
import structlog
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import REGISTRY

from hintfarm_core.limits import MESSAGE_BYTES
from hintfarm_core.version import __version__
from hintfarm_gateway import service
from hintfarm_gateway.admin import serving_admin
from hintfarm_gateway.errors import SettingsError
from hintfarm_gateway.farm import Farm
from hintfarm_gateway.metrics import FarmCollector
from hintfarm_gateway.settings import Address, Settings, Tls
from hintfarm_store.errors import StoreError
from hintfarm_store.store import Store

log = structlog.get_logger()

_TICK_SECONDS = 0.25
_STUCK_SECONDS = 30
_OPTIONS = (
    # Otherwise a second gateway binds the same port silently, and takes half of the callers.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MESSAGE_BYTES),
    # A caller that vanished without closing its connection must not keep its jobs alive.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Callers ping to notice a frozen gateway, during calls that are silent for minutes.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_ping_strikes", 0),
    # gRPC would turn calls away once 1,000 had arrived faster than the loop takes them up.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
)


def run(settings: Settings, store: Store) -> None:
    """Serve until SIGTERM or SIGINT."""

    async def main() -> None:
        async with store:
            await _Gateway(store, settings).serve()

    uvloop.run(main())


class _Gateway:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._service = service.Service(Farm(store, settings))
        self._health = health.aio.HealthServicer()
        self._stopping = asyncio.Event()
        self._ticked_at = self._busy_at = time.monotonic()

    async def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        with ExitStack() as stack:
            if address := self._settings.admin_listen:
                REGISTRY.register(FarmCollector(self._store))
                probes = {"/healthz": self._why_not_alive, "/readyz": self._why_not_ready}
                stack.enter_context(serving_admin(address, probes))
            server = await self._start()
            # Objects made at start-up are never freed, so keep them out of every garbage collection.
            gc.freeze()
            try:
                await self._monitor()
            finally:
                log.info("draining", seconds=self._settings.drain_seconds)
                await self._health.enter_graceful_shutdown()
                await server.stop(self._settings.drain_seconds)

    async def _start(self) -> grpc.aio.Server:
        settings = self._settings
        server = grpc.aio.server(options=_OPTIONS)
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.NAME, self._service.handlers())]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        reflection.enable_server_reflection(
            (service.NAME, health.SERVICE_NAME, reflection.SERVICE_NAME), server
        )
        address = _listen(server, settings.listen, settings.tls)
        await self._publish_health()
        await server.start()
        log.info("listening", address=str(address), tls=bool(settings.tls), version=__version__)
        if not settings.listen.local and not (settings.tls and settings.tenants):
            log.warning("serving a network without " + ("authentication" if settings.tls else "TLS"))
        return server

    async def _monitor(self) -> None:
        while not self._stopping.is_set():
            self._ticked_at = time.monotonic()
            await self._publish_health()
            if await self._idle_long_enough():
                log.info("idle", seconds=self._settings.exit_when_idle)
                self._stopping.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _TICK_SECONDS)

    def _why_not_alive(self) -> str:
        is_stuck = not self._stopping.is_set() and time.monotonic() - self._ticked_at >= _STUCK_SECONDS
        return "the event loop is stuck" * is_stuck

    def _why_not_ready(self) -> str:
        return self._store.outage or "draining" * self._stopping.is_set() or self._why_not_alive()

    async def _publish_health(self) -> None:
        states = health_pb2.HealthCheckResponse
        for name in (health.OVERALL_HEALTH, service.NAME):
            await self._health.set(name, states.NOT_SERVING if self._why_not_ready() else states.SERVING)

    async def _idle_long_enough(self) -> bool:
        limit = self._settings.exit_when_idle
        if limit is None or min(self._service.idle_seconds, time.monotonic() - self._busy_at) < limit:
            return False
        # A gateway without Redis has nothing left to wait for.
        with suppress(StoreError):
            status = await self._store.status()
            if any(each.running for each in status.workers) or any(
                each.interactive or each.batch for each in status.queues
            ):
                self._busy_at = time.monotonic()
                return False
        return self._service.idle_seconds >= limit


def _listen(server: grpc.aio.Server, address: Address, tls: Tls | None) -> Address:
    """Bind, and return the address, with the port that the system chose if it was 0."""
    try:
        _check_free(address)
        if tls is None:
            port = server.add_insecure_port(str(address))
        else:
            credentials = grpc.ssl_server_credentials(
                [(tls.key.read_bytes(), tls.certificate.read_bytes())],
                tls.client_ca.read_bytes() if tls.client_ca else None,
                require_client_auth=tls.client_ca is not None,
            )
            port = server.add_secure_port(str(address), credentials)
    except OSError as error:
        raise SettingsError(f"cannot listen on {address}: {error.strerror}") from None
    except RuntimeError:
        raise SettingsError(f"cannot listen on {address}") from None
    return address if address.path else Address(address.host, port)


def _check_free(address: Address) -> None:
    """Fail if the address is in use. gRPC would replace a live socket, or bind only some of a name's IPs."""
    if address.path:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(address.path) == 0:
                raise OSError(errno.EADDRINUSE, "Address already in use")
        return
    for family, *_, endpoint in socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM):
        try:
            socket.create_server(endpoint, family=family).close()
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):
                raise
