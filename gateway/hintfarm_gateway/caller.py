"""Describes an authenticated caller and its rate limit."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from hintfarm_gateway.errors import TooFastError


class RateLimit:
    """A token bucket that holds two seconds' worth. It lives in the gateway, so a hit costs Redis nothing."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._capacity = max(2 * per_second, 2)
        self._tokens = self._capacity
        self._counted_at = time.monotonic()
        self._waiting = asyncio.Lock()

    def take(self) -> None:
        if wait := self._try_take(reserve=0):
            raise TooFastError(f"this tenant may make {self.per_second:g} requests a second", wait)

    async def wait_and_take(self) -> None:
        """Wait for a token, and leave half of the bucket to calls that would be refused without one."""
        async with self._waiting:
            while wait := self._try_take(reserve=self._capacity / 2):
                await asyncio.sleep(wait)

    def _try_take(self, reserve: float) -> float:
        """Take a token and return 0, or return the seconds until one is available above the reserve."""
        now = time.monotonic()
        self._tokens = min(self._capacity, self._tokens + (now - self._counted_at) * self.per_second)
        self._counted_at = now
        if (deficit := reserve + 1 - self._tokens) > 0:
            return deficit / self.per_second
        self._tokens -= 1
        return 0


class Caller(NamedTuple):
    """A tenant, whose calls all share its rate limit."""

    tenant: str
    operator: bool = False
    rate: RateLimit | None = None
    jobs_in_flight: int | None = None
    # Describes where this call comes from.
    origin: Callable[[], str] = str

    @property
    def sees(self) -> str | None:
        """The one tenant whose jobs it may see, or None for all."""
        return None if self.operator else self.tenant


# Every caller of a gateway that has no tenants file.
ANONYMOUS = Caller("default", operator=True)
