"""A transport with patience: deadlines, retries, and statuses turned into exceptions.

Every call to a farm is safe to repeat, since equal work is joined or found in the cache.
"""

import logging
import math
import random
import time
from collections.abc import Awaitable, Callable

from hintfarm._transport import StatusError, T, Transport
from hintfarm_core.errors import (
    AccessError,
    DeadlineError,
    Error,
    NotFoundError,
    RequestError,
    UnavailableError,
)

_log = logging.getLogger("hintfarm")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
# Of a failed attempt, no more than this counts as outage: the rest was spent waiting for a compile.
_OUTAGE_PER_ATTEMPT = 5.0
# A gateway that is shut down cancels its calls, and a proxy that loses one resets the stream.
_OUTAGES = ("UNAVAILABLE", "CANCELLED", "INTERNAL")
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
    if status.code in _ERRORS:
        return _ERRORS[status.code](status.message)
    return UnavailableError(f"the server answered {status.code}: {status.message}")


class Link:
    """What the calls of one client share."""

    def __init__(
        self,
        transport: Transport,
        connect_timeout: float,
        retry_timeout: float,
        revive: Callable[[], object] | None = None,
    ) -> None:
        self.transport = transport
        self.connect_timeout = connect_timeout
        self.retry_timeout = retry_timeout
        # Starts the farm again, where it is the caller's own.
        self.revive = revive
        # A farm that was once there is worth waiting for. One that never was is likely a wrong address.
        self.reached = False


class Call:
    """One call of the client, over however many RPCs and attempts it takes."""

    def __init__(self, link: Link, deadline: float | None) -> None:
        if deadline is not None and math.isnan(deadline):
            raise RequestError("the deadline must be a number of seconds")
        self.transport = link.transport
        self._link = link
        self._began = time.monotonic()
        self._end = None if deadline is None or deadline > 1e9 else self._began + deadline
        self._outage = 0.0
        self._pause = _FIRST_PAUSE

    def left(self) -> float | None:
        """The seconds to the deadline."""
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def answered(self) -> None:
        """Note that the farm works, so that the next outage is given its full time."""
        self._link.reached = True
        self._outage, self._pause = 0.0, _FIRST_PAUSE

    async def retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        while True:
            self._began = time.monotonic()
            try:
                result = await attempt()
            except StatusError as status:
                await self.recover(status)
            else:
                self.answered()
                return result

    async def recover(self, status: StatusError) -> None:
        """Wait until the next attempt is due, or raise if there should be none."""
        self._link.reached |= status.reached and status.code != "DEADLINE_EXCEEDED"
        if status.code == "RESOURCE_EXHAUSTED" and status.pushback is not None:
            self.answered()
            # Spread out, so that those who were refused together do not come back together.
            await self._sleep(max(status.pushback, 0.01) * random.uniform(1, 1.25), status)
        elif status.code in _OUTAGES:
            await self._sit_out(status)
        else:
            raise exception_for(status) from None
        self._began = time.monotonic()

    async def _sit_out(self, status: StatusError) -> None:
        link = self._link
        self._outage += min(time.monotonic() - self._began, _OUTAGE_PER_ATTEMPT)
        if self._outage >= (link.retry_timeout if link.reached else link.connect_timeout):
            raise UnavailableError(f"no farm could be reached: {status.message}") from None
        if link.revive:
            await self.transport.blocking(link.revive)
        pause = self._pause * random.uniform(0.75, 1)
        if link.reached and self._pause < _LONGEST_PAUSE <= 2 * self._pause:
            _log.warning(
                "the farm is away (%r); trying again for up to %g s", status.message, link.retry_timeout
            )
        await self._sleep(pause, status)
        self._outage += pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def _sleep(self, seconds: float, status: StatusError) -> None:
        left = self.left()
        if left is not None and left <= seconds:
            raise DeadlineError(f"the deadline leaves no time to try again: {status.message}") from None
        await self.transport.sleep(seconds)
