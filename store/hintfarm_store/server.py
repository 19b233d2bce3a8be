"""One Redis, and the boundary where its faults become the store's errors."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import msgpack
from redis import exceptions
from redis.asyncio import Redis, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from hintfarm_store.address import Address
from hintfarm_store.errors import FullError, UnavailableError
from hintfarm_store.schema import Script

_CONNECTIONS = 32
# Half a lease, so that a heartbeat that met a dead connection has time for a second try.
_ANSWER_SECONDS = 3
_SENTINEL_SECONDS = 0.5
# Refusals that pass by themselves, or that an operator has to mend. Anything else is a fault of ours.
_OUTAGES = ("BUSY", "LOADING", "MASTERDOWN", "MISCONF", "NOREPLICAS", "READONLY")
_REFUSALS = (exceptions.ReadOnlyError, exceptions.MasterDownError, exceptions.NoPermissionError)


class Server:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._sentinel: Sentinel | None = None
        # redis-py's pool raises when it is empty, and does not wait.
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        # One retry, for a pooled connection that a restart has broken. Every script is safe to repeat.
        options: dict[str, Any] = {"retry": Retry(NoBackoff(), 1), "protocol": 2, **address.tls_options}
        ours: dict[str, Any] = {**options, **address.login, "db": address.db, "socket_timeout": None}
        self.client: Redis
        if address.service:
            options |= {"socket_timeout": _SENTINEL_SECONDS, "socket_connect_timeout": _SENTINEL_SECONDS}
            options |= {"retry": Retry(NoBackoff(), 0), **address.sentinel_login}
            self._sentinel = Sentinel(address.hosts, sentinel_kwargs=options, **ours)
            self.client = self._sentinel.master_for(address.service)
        elif address.path:
            self.client = Redis(unix_socket_path=address.path, **ours)
        else:
            [(host, port)] = address.hosts
            self.client = Redis(host=host, port=port, **ours)

    async def command(self, *words: object) -> Any:
        try:
            async with self._turns, asyncio.timeout(_ANSWER_SECONDS):
                return await self.client.execute_command(*words)  # type: ignore[no-untyped-call]
        except exceptions.OutOfMemoryError as error:
            raise FullError("Redis is full, and holds nothing that it may evict") from error
        except exceptions.ResponseError as error:
            if "OOM command not allowed" in str(error):
                raise FullError("Redis is full, and holds nothing that it may evict") from error
            if isinstance(error, _REFUSALS) or str(error).startswith(_OUTAGES):
                raise UnavailableError("Redis refuses commands") from error
            raise
        except (
            exceptions.ConnectionError,
            exceptions.TimeoutError,
            exceptions.InvalidResponse,
            OSError,
        ) as error:
            # The cause is for the operator's log. A caller need not learn where Redis is.
            raise UnavailableError("Redis cannot be reached") from error

    async def run(self, script: Script, operation: str, argument: object = 0, *more: bytes) -> Any:
        # The msgpack in Redis's Lua is older than the format's type for bytes.
        words = (0, operation, msgpack.packb(argument, use_bin_type=False), *more)
        try:
            return await self.command("EVALSHA", script.sha1, *words)
        except exceptions.NoScriptError:
            return await self.command("EVAL", script.text, *words)

    async def scan(self, pattern: str) -> AsyncIterator[list[bytes]]:
        cursor = None
        while cursor != 0:
            cursor, keys = await self.command("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1000)
            if keys:
                yield keys

    async def info(self, section: str = "default") -> dict[str, Any]:
        # INFO and not CONFIG GET, which hosted servers refuse.
        answer: dict[str, Any] = await self.command("INFO", section)
        return answer

    async def max_memory(self) -> int:
        """0 where there is no limit."""
        return int((await self.info("memory")).get("maxmemory", 0))

    async def close(self) -> None:
        await self.client.connection_pool.disconnect()
        for sentinel in self._sentinel.sentinels if self._sentinel else ():
            await sentinel.aclose()
