"""Defines the transport interface, which the blocking and the asyncio client each implement.

The client's logic is written once, as coroutines. Over a blocking transport they never suspend, so
`run_blocking` runs them with no event loop.
"""

from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol, TypeVar

from google.protobuf.message import Message

T = TypeVar("T")


class StatusError(Exception):
    """A call ended with a gRPC status other than OK."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        pushback: float | None = None,
        reached: bool = True,
        foreign: bool = False,
    ):
        super().__init__(message)
        # The status code's name.
        self.code = code
        self.message = message
        # The seconds that the farm asked the caller to wait.
        self.pushback = pushback
        # There was a connection, if only for a while.
        self.reached = reached
        # It did not come from a gateway, but from a proxy or from gRPC itself.
        self.foreign = foreign


class Stream(Protocol):
    """Controls a call that returns a stream of responses."""

    def send(self, message: Message) -> None:
        """Queue a message, where the call takes a stream of them."""

    async def receive(self) -> Any:
        """Return the next response, or None at the end."""

    def close(self) -> None:
        """Cancel the call, unless it has ended."""


class Transport(Protocol):
    """Calls the methods of FarmService by name. A failed call raises StatusError."""

    async def call(self, method: str, request: Message | Iterator[Message], timeout: float | None) -> Any: ...

    def stream(self, method: str, request: Message | None, timeout: float | None) -> Stream:
        """Start a call. With no request, the requests are given to `Stream.send`."""

    async def sleep(self, seconds: float) -> None: ...

    async def blocking(self, function: Callable[[], T]) -> T:
        """Run slow work, such as hashing a large file, without holding up other tasks."""


def run_blocking(work: Awaitable[T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        next(work.__await__())
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a blocking call suspended")
