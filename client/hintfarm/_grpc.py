"""Opens the gRPC channels, and implements the blocking transport over them."""

import os
import queue
import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc
from google.protobuf.message import Message

from hintfarm._address import Address, Credentials
from hintfarm._transport import StatusError, Stream, T
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.farm_pb2_grpc import FarmServiceStub
from hintfarm_core.version import __version__

_OPTIONS = (
    # A frozen gateway keeps its connections open, so only an unanswered ping shows it. Without
    # ping_timeout_ms, gRPC waits a minute for the answer whatever keepalive_timeout_ms says.
    ("grpc.keepalive_time_ms", 5000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Despite its name, this is how long one attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", 4000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A new client must not inherit another's back-off.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
)
# gRPC's own UNAVAILABLE message has one of these when it never had a connection.
_NEVER_CONNECTED = ("failed to connect", "connections to all backends failing", "resolving", "DNS resolution")


class Channels:
    """Holds a channel to each address. Calls use one channel until it fails, and then the next."""

    def __init__(self, api: Any, addresses: Sequence[Address], credentials: Credentials) -> None:
        self._addresses = addresses
        self._channels = [_open(api, address, credentials) for address in addresses]
        self._stubs = [FarmServiceStub(channel) for channel in self._channels]
        self._metadata = (("authorization", f"Bearer {credentials.token}"),) if credentials.token else None
        self._current = random.randrange(len(addresses))
        self._closed = False

    def start(self, index: int, method: str, request: object, timeout: float | None) -> Any:
        if self._closed:
            raise RequestError("the client is closed")
        return getattr(self._stubs[index], method)(request, timeout=timeout, metadata=self._metadata)

    def failed(self, index: int, error: Any) -> StatusError:
        code, message = error.code().name, error.details() or ""
        trailers = dict(tuple(error.trailing_metadata() or ()))
        foreign = "hintfarm-gateway" not in trailers
        if code in ("UNAVAILABLE", "CANCELLED"):
            self._current = (index + 1) % len(self._stubs)
            reached = not any(words in message for words in _NEVER_CONNECTED)
            cause = message.rpartition("last error: ")[2].removeprefix("UNKNOWN: ")
            target = self._addresses[index].target
            return StatusError(
                code, cause if target in cause else f"{target}: {cause}", reached=reached, foreign=foreign
            )
        pushback = trailers.get("grpc-retry-pushback-ms", "")
        return StatusError(
            code, message, pushback=int(pushback) / 1000 if pushback.isdigit() else None, foreign=foreign
        )


def _open(api: Any, address: Address, credentials: Credentials) -> Any:
    # With round_robin, a retry goes to the next of a DNS name's gateways.
    extra = ("grpc.enable_http_proxy", 0) if address.local else ("grpc.lb_policy_name", "round_robin")
    options = [*_OPTIONS, extra, ("grpc.primary_user_agent", _user_agent())]
    if not address.tls:
        return api.insecure_channel(address.target, options)
    tls = grpc.ssl_channel_credentials(credentials.tls_ca, credentials.tls_key, credentials.tls_cert)
    return api.secure_channel(address.target, tls, options)


def _user_agent() -> str:
    """Say who calls, for the farm's list of jobs."""
    user = os.environ.get("LOGNAME") or os.environ.get("USER") or f"uid{os.getuid()}"
    return (
        f"hintfarm/{__version__} ({re.sub(r'[^-@.0-9A-Z_a-z]', '_', f'{user}@{os.uname().nodename}')[:100]})"
    )


class BlockingTransport(Channels):
    def __init__(self, addresses: Sequence[Address], credentials: Credentials) -> None:
        super().__init__(grpc, addresses, credentials)

    async def call(self, method: str, request: Message | Iterator[Message], timeout: float | None) -> Any:
        index = self._current
        try:
            return self.start(index, method, request, timeout)
        except grpc.RpcError as error:
            raise self.failed(index, error) from None

    def stream(self, method: str, request: Message | None, timeout: float | None) -> Stream:
        return _BlockingStream(self, self._current, method, request, timeout)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def blocking(self, function: Callable[[], T]) -> T:
        return function()

    def close(self) -> None:
        self._closed = True
        for channel in self._channels:
            channel.close()


class _BlockingStream:
    def __init__(
        self, channels: Channels, index: int, method: str, request: Message | None, timeout: float | None
    ) -> None:
        self._channels, self._index = channels, index
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        requests = iter(self._outbox.get, None) if request is None else request
        self._call = channels.start(index, method, requests, timeout)

    def send(self, message: Message) -> None:
        self._outbox.put(message)

    async def receive(self) -> Any:
        try:
            return next(self._call, None)
        except grpc.RpcError as error:
            raise self._channels.failed(self._index, error) from None

    def close(self) -> None:
        self._call.cancel()
        self._outbox.put(None)
