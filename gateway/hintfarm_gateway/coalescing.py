"""Coalesces equal concurrent calls into one, as when a fleet of servers starts."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable


class Coalescer:
    """Lets equal calls share a response. The first does the work inline, so a lone call needs no task."""

    def __init__(self) -> None:
        self._followers: dict[Hashable, set[asyncio.Future[bytes | None]]] = {}

    async def run(self, key: Hashable, work: Callable[[], Awaitable[bytes]]) -> bytes:
        if (followers := self._followers.get(key)) is not None:
            follower: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
            followers.add(follower)
            try:
                shared = await follower
            finally:
                followers.remove(follower)
            # The first call left or was refused. A refusal is not shared: its cause may have passed
            # before this call began, as when this caller has just uploaded the source.
            return await work() if shared is None else shared
        self._followers[key] = set()
        answer = None
        try:
            answer = await work()
            return answer
        finally:
            for follower in self._followers.pop(key):
                if not follower.done():
                    follower.set_result(answer)
