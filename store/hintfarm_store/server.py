"""Talks to one Redis server, and translates redis-py's exceptions into the store's."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, cast

import msgpack
from redis import exceptions
from redis.asyncio import Redis, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from hintfarm_store.address import Address
from hintfarm_store.errors import FullError, UnavailableError
from hintfarm_store.schema import Scripts

_CONNECTIONS = 32
# Half a lease, so that a heartbeat that met a dead connection has time for a second try.
_COMMAND_SECONDS = 3
_SENTINEL_SECONDS = 0.5
ACL = "~hintfarm:* &hintfarm:* +@all -@dangerous +info"
_CLUSTER = "Redis runs in cluster mode, which hintfarm does not support"
_DENIED = f"Redis's ACL denies a command; its user needs {ACL}"
# What a caller is told of an error that has these words. The first that applies counts.
_REFUSALS = {
    **dict.fromkeys(
        ("cluster", "CLUSTER", "MOVED", "CROSSSLOT", "Hash slot", "slot not served", "hash to the same"),
        _CLUSTER,
    ),
    **dict.fromkeys(
        ("NOPERM", "no permissions", "No permissions", "ACL", "user executing the script"), _DENIED
    ),
    "DB index": "Redis has no database with the number in its URL",
    "MISCONF": "Redis refuses writes, as it cannot write to its disk",
    **dict.fromkeys(("READONLY", "read only replica"), "Redis is a replica, and refuses writes"),
    **dict.fromkeys(("BUSY", "MASTERDOWN", "MASTER is down", "NOREPLICAS"), "Redis refuses commands"),
}
_BROKEN = (exceptions.ConnectionError, exceptions.TimeoutError, OSError)


class Server:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._sentinel: Sentinel | None = None
        self._permits = asyncio.Semaphore(_CONNECTIONS)
        options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "protocol": 2, **address.tls_options}
        master: dict[str, Any] = {**options, **address.login, "db": address.db, "socket_timeout": None}
        self.client: Redis
        if address.service:
            options |= {"socket_timeout": _SENTINEL_SECONDS, "socket_connect_timeout": _SENTINEL_SECONDS}
            options |= address.sentinel_login
            self._sentinel = Sentinel(address.hosts, sentinel_kwargs=options, **master)
            self.client = self._sentinel.master_for(address.service)
        elif address.path:
            self.client = Redis(unix_socket_path=address.path, **master)
        else:
            [(host, port)] = address.hosts
            self.client = Redis(host=host, port=port, **master)

    async def command(self, *words: str | bytes | int) -> Any:
        """Run a command. Raises FullError and UnavailableError."""
        try:
            async with self._permits, asyncio.timeout(_COMMAND_SECONDS):
                return await self._execute(words)
        except exceptions.ResponseError as error:
            if isinstance(error, exceptions.OutOfMemoryError) or "OOM command not allowed" in str(error):
                raise FullError("Redis is full, and holds nothing that it may evict") from error
            said = f"{type(error).__name__} {error}".replace("ClusterDown", "cluster").replace(
                "Moved", "MOVED"
            )
            if refusal := next((text for words, text in _REFUSALS.items() if words in said), None):
                raise UnavailableError(refusal) from error
            if isinstance(error, exceptions.NoScriptError) or re.search(r"user_script:\d+: ", said):
                # The latter is a bug in hintfarm's Lua.
                raise
            raise UnavailableError("Redis refuses commands") from error
        except exceptions.AuthenticationError as error:
            raise UnavailableError("Redis refuses the user or the password in its URL") from error
        except (*_BROKEN, exceptions.InvalidResponse) as error:
            await self._drop_idle()
            # The cause is for the operator's log. A caller need not learn where Redis is.
            raise UnavailableError("Redis cannot be reached") from error

    async def _execute(self, words: tuple[str | bytes | int, ...]) -> Any:
        try:
            return await self.client.execute_command(*words)  # type: ignore[no-untyped-call]
        except _BROKEN:
            # Every script is safe to repeat. redis-py's own retry would not ask the Sentinels for the master.
            await self._drop_idle()
            return await self.client.execute_command(*words)  # type: ignore[no-untyped-call]

    async def _drop_idle(self) -> None:
        """Close the idle connections, since a restart or a partition breaks them all at once."""
        with suppress(*_BROKEN):
            async with asyncio.timeout(_SENTINEL_SECONDS):
                await self.client.connection_pool.disconnect(inuse_connections=False)

    async def run(self, scripts: Scripts, operation: str, argument: object = 0, *more: bytes) -> Any:
        script = scripts[operation]
        # The msgpack in Redis's Lua is older than the format's type for bytes.
        words: tuple[Any, ...] = (0, operation, msgpack.packb(argument, use_bin_type=False), *more)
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
        """Return Redis's figures and settings, or nothing where an ACL forbids that."""
        try:
            # INFO and not CONFIG GET, which hosted servers refuse.
            return cast(dict[str, Any], await self.command("INFO", section))
        except UnavailableError as error:
            if isinstance(error.__cause__, exceptions.NoPermissionError):
                return {}
            raise

    async def allows_subscription(self, command: str, channel: str) -> bool:
        """Say whether the ACL allows SUBSCRIBE or PSUBSCRIBE for a channel."""
        try:
            async with asyncio.timeout(_COMMAND_SECONDS), self.client.pubsub() as subscription:
                await subscription.execute_command(command, channel)
                await subscription.parse_response()
        except exceptions.ResponseError:
            return False
        except _BROKEN as error:
            raise UnavailableError("Redis cannot be reached") from error
        return True

    async def refuse_cluster(self) -> None:
        if (await self.info("cluster")).get("cluster_enabled"):
            raise UnavailableError(_CLUSTER)

    async def max_memory(self) -> int:
        """Return Redis's `maxmemory` in bytes, or 0 where there is no limit."""
        return int((await self.info("memory")).get("maxmemory", 0))

    async def close(self) -> None:
        await self.client.aclose()
        for sentinel in self._sentinel.sentinels if self._sentinel else ():
            await sentinel.aclose()
