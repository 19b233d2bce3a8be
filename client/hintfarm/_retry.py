"""Retries calls with back-off until their deadline, and turns gRPC statuses into exceptions.

Every call to a farm is safe to repeat, since equal work is joined or found in the cache.
"""

import logging
import math
import random
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from hintfarm._transport import StatusError, T, Transport
from hintfarm_core.errors import (
    AccessError,
    DeadlineError,
    Error,
    NotFoundError,
    RequestError,
    UnavailableError,
)
from hintfarm_core.v1.status_pb2 import GetCapabilitiesRequest

_log = logging.getLogger("hintfarm")

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 1.0
# At most this much of a failed attempt counts as outage: the rest was spent waiting for a compile.
_OUTAGE_PER_ATTEMPT = 5.0
# A gateway that is shut down cancels its calls, and a proxy that loses one resets the stream.
_OUTAGES = ("UNAVAILABLE", "CANCELLED", "INTERNAL")
# How proxies end a call that has been silent for too long.
_CUT = (*_OUTAGES, "UNKNOWN", "DEADLINE_EXCEEDED")
_SHORTEST_PROXY_TIMEOUT, _PROBE_SECONDS = 0.9, 2.0
# A caller is told why it waits once a full farm has refused it for this long.
_QUIET_SECONDS = 3.0
_ERRORS: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": RequestError,
    "RESOURCE_EXHAUSTED": RequestError,
    "NOT_FOUND": NotFoundError,
    "DATA_LOSS": NotFoundError,
    "UNAUTHENTICATED": AccessError,
    "PERMISSION_DENIED": AccessError,
}


class MissingContentError(UnavailableError):
    """Content that was sent as a digest is not in the farm's store."""


def exception_for(status: StatusError) -> Error:
    if status.code == "DEADLINE_EXCEEDED":
        return DeadlineError("the deadline passed before the farm answered")
    if status.code == "FAILED_PRECONDITION":
        return MissingContentError(f"the farm does not keep what is uploaded: {status.message}")
    if status.foreign and re.search(r"\b413\b", status.message):
        return RequestError(
            "a proxy in front of the gateway refused the request as too large (HTTP 413); lift its limit, "
            "which in nginx is `client_max_body_size 0`"
        )
    if status.code == "UNIMPLEMENTED":
        return UnavailableError(
            f"the server lacks this call, so it may be of an older release: {status.message}"
        )
    if status.code in _ERRORS:
        return _ERRORS[status.code](status.message)
    return UnavailableError(f"the server answered {status.code}: {status.message}")


@dataclass
class Connection:
    """Holds the transport and the retry settings that all calls of one client share."""

    transport: Transport
    connect_timeout: float
    retry_timeout: float
    # Starts the farm again, if it is the caller's private farm.
    restart: Callable[[], object] | None = None
    # A farm that has answered before is worth waiting for. One that never has is likely a wrong address.
    reached: bool = False


class Call:
    """Tracks the deadline and the back-off of one client call, across all of its RPCs and attempts."""

    def __init__(self, connection: Connection, deadline: float | None) -> None:
        if deadline is not None and math.isnan(deadline):
            raise RequestError("the deadline must be a number of seconds")
        self.transport = connection.transport
        self._connection = connection
        self._began = time.monotonic()
        self._end = None if deadline is None or deadline > 1e9 else self._began + deadline
        self._outage = self._refused_seconds = 0.0
        self._backoff = _FIRST_BACKOFF

    def seconds_left(self) -> float | None:
        """Return the seconds until the deadline, or None if there is none."""
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def record_success(self) -> None:
        """Reset the back-off, so that the next outage gets the full retry timeout."""
        self._connection.reached = True
        self._outage, self._backoff = 0.0, _FIRST_BACKOFF

    async def rpc(self, method: str, request: Message) -> Any:
        """Make a unary RPC, with retries."""
        return await self.retry(lambda: self.transport.call(method, request, self.seconds_left()))

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            self._began = time.monotonic()
            try:
                result = await attempt()
            except StatusError as status:
                await self.recover(status)
            else:
                self.record_success()
                return result

    async def recover(self, status: StatusError) -> None:
        """Wait until the next attempt is due, or raise if there should be none."""
        self._connection.reached |= status.reached and status.code != "DEADLINE_EXCEEDED"
        if status.code == "RESOURCE_EXHAUSTED" and status.pushback is not None:
            self.record_success()
            self._refused_seconds += status.pushback
            if self._refused_seconds - status.pushback < _QUIET_SECONDS <= self._refused_seconds:
                _log.warning("the farm has no room for this call (%r); waiting for some", status.message)
            # The jitter keeps callers that were refused together from retrying together.
            await self._sleep(max(status.pushback, 0.01) * random.uniform(1, 1.25), status)
        elif await self._was_cut_by_proxy(status):
            self.record_success()
        elif status.code in _OUTAGES:
            await self._back_off(status)
        else:
            raise exception_for(status) from None
        self._began = time.monotonic()

    async def _was_cut_by_proxy(self, status: StatusError) -> bool:
        """Recognise a silent call that a proxy has timed out: it lasted, and the farm still answers."""
        lasted, left = time.monotonic() - self._began, self.seconds_left()
        if not (status.foreign and status.code in _CUT and lasted > _SHORTEST_PROXY_TIMEOUT):
            return False
        if "413" in status.message or (left is not None and left < _SHORTEST_PROXY_TIMEOUT):
            return False
        try:
            await self.transport.call(
                "GetCapabilities", GetCapabilitiesRequest(), min(left or math.inf, _PROBE_SECONDS)
            )
        except StatusError:
            return False
        return True

    async def _back_off(self, status: StatusError) -> None:
        connection = self._connection
        self._outage += min(time.monotonic() - self._began, _OUTAGE_PER_ATTEMPT)
        if self._outage >= (connection.retry_timeout if connection.reached else connection.connect_timeout):
            raise UnavailableError(f"no farm could be reached: {status.message}") from None
        if connection.restart:
            await self.transport.blocking(connection.restart)
        delay = self._backoff * random.uniform(0.75, 1)
        if connection.reached and self._backoff < _LONGEST_BACKOFF <= 2 * self._backoff:
            _log.warning(
                "the farm is away (%r); trying again for up to %g s", status.message, connection.retry_timeout
            )
        await self._sleep(delay, status)
        self._outage += delay
        self._backoff = min(2 * self._backoff, _LONGEST_BACKOFF)

    async def _sleep(self, seconds: float, status: StatusError) -> None:
        left = self.seconds_left()
        if left is not None and left <= seconds:
            raise DeadlineError(f"the deadline leaves no time to try again: {status.message}") from None
        await self.transport.sleep(seconds)
