"""One Redis, and the boundary where its faults become the store's errors."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, cast

import hiredis
import msgpack
from redis import exceptions
from redis.asyncio import Redis, Sentinel
from redis.asyncio.connection import AbstractConnection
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
_BROKEN = (exceptions.ConnectionError, exceptions.TimeoutError, OSError)
_REFUSALS = (exceptions.ReadOnlyError, exceptions.MasterDownError, exceptions.NoPermissionError)


class Server:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._sentinel: Sentinel | None = None
        self._idle: list[AbstractConnection] = []
        self._turns = asyncio.Semaphore(_CONNECTIONS)
        options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2, **address.tls_options}
        ours: dict[str, Any] = {**options, **address.login, "db": address.db, "socket_timeout": None}
        self.client: Redis
        if address.service:
            options |= {"socket_timeout": _SENTINEL_SECONDS, "socket_connect_timeout": _SENTINEL_SECONDS}
            options |= address.sentinel_login
            self._sentinel = Sentinel(address.hosts, sentinel_kwargs=options, **ours)
            self.client = self._sentinel.master_for(address.service)
        elif address.path:
            self.client = Redis(unix_socket_path=address.path, **ours)
        else:
            [(host, port)] = address.hosts
            self.client = Redis(host=host, port=port, **ours)

    async def command(self, *words: str | bytes | int) -> Any:
        """Give Redis's answer as it came."""
        try:
            async with self._turns, asyncio.timeout(_ANSWER_SECONDS):
                return await self._exchange(hiredis.pack_command(words))  # type: ignore[arg-type]
        except exceptions.ResponseError as error:
            if isinstance(error, exceptions.OutOfMemoryError) or "OOM command not allowed" in str(error):
                raise FullError("Redis is full, and holds nothing that it may evict") from error
            if isinstance(error, _REFUSALS) or str(error).startswith(_OUTAGES):
                raise UnavailableError("Redis refuses commands") from error
            raise
        except (*_BROKEN, exceptions.InvalidResponse) as error:
            await self._drop_idle()
            # The cause is for the operator's log. A caller need not learn where Redis is.
            raise UnavailableError("Redis cannot be reached") from error

    async def _exchange(self, packed: bytes) -> Any:
        # On the connection itself: the client's layers above it cost more CPU than the rest of a hit.
        if self._idle:
            try:
                return await self._ask(self._idle.pop(), packed)
            except _BROKEN:
                # A restart breaks all idle connections at once. Every script is safe to repeat.
                await self._drop_idle()
        return await self._ask(self.client.connection_pool.make_connection(), packed)  # type: ignore[no-untyped-call]

    async def _ask(self, connection: AbstractConnection, packed: bytes) -> Any:
        try:
            if not connection.is_connected:
                # Sending would connect too, but without asking the Sentinels where to.
                await connection.connect()  # type: ignore[no-untyped-call]
            await connection.send_packed_command([packed], check_health=False)
            answer = await connection.read_response()
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        self._idle.append(connection)
        return answer

    async def _drop_idle(self) -> None:
        while self._idle:
            await self._idle.pop().disconnect(nowait=True)

    async def run(self, script: Script, operation: str, argument: object = 0, *more: bytes) -> Any:
        # The msgpack in Redis's Lua is older than the format's type for bytes.
        words: tuple[Any, ...] = (0, operation, msgpack.packb(argument, use_bin_type=False), *more)
        try:
            return await self.command("EVALSHA", script.sha1, *words)
        except exceptions.NoScriptError:
            return await self.command("EVAL", script.text, *words)

    async def scan(self, pattern: str) -> AsyncIterator[list[bytes]]:
        cursor = None
        while cursor != b"0":
            cursor, keys = await self.command("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1000)
            if keys:
                yield keys

    async def info(self, section: str = "default") -> dict[str, Any]:
        # INFO and not CONFIG GET, which hosted servers refuse.
        text = await self.command("INFO", section)
        return cast(dict[str, Any], self.client.response_callbacks["INFO"](text))

    async def max_memory(self) -> int:
        """0 where there is no limit."""
        return int((await self.info("memory")).get("maxmemory", 0))

    async def close(self) -> None:
        await self._drop_idle()
        await self.client.connection_pool.disconnect()
        for sentinel in self._sentinel.sentinels if self._sentinel else ():
            await sentinel.aclose()
