"""Implements the asyncio transport over gRPC."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

import grpc
from google.protobuf.message import Message

from hintfarm._address import Address, Credentials
from hintfarm._grpc import Channels
from hintfarm._transport import Stream, T


class AsyncTransport(Channels):
    def __init__(self, addresses: Sequence[Address], credentials: Credentials) -> None:
        super().__init__(grpc.aio, addresses, credentials)

    async def call(self, method: str, request: Message | Iterator[Message], timeout: float | None) -> Any:
        index = self._current
        try:
            return await self.start(index, method, request, timeout)
        except grpc.RpcError as error:
            raise self.failed(index, error) from None

    def stream(self, method: str, request: Message | None, timeout: float | None) -> Stream:
        return _AsyncStream(self, self._current, method, request, timeout)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def blocking(self, function: Callable[[], T]) -> T:
        return await asyncio.to_thread(function)

    async def close(self) -> None:
        self._closed = True
        for channel in self._channels:
            await channel.close()


class _AsyncStream:
    def __init__(
        self, channels: Channels, index: int, method: str, request: Message | None, timeout: float | None
    ) -> None:
        self._channels, self._index = channels, index
        self._outbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self._call = channels.start(index, method, self._requests() if request is None else request, timeout)

    async def _requests(self) -> AsyncIterator[Message]:
        while (message := await self._outbox.get()) is not None:
            yield message

    def send(self, message: Message) -> None:
        self._outbox.put_nowait(message)

    async def receive(self) -> Any:
        try:
            answer = await self._call.read()
        except grpc.RpcError as error:
            raise self._channels.failed(self._index, error) from None
        return answer if isinstance(answer, Message) else None

    def close(self) -> None:
        self._call.cancel()
        self._outbox.put_nowait(None)
