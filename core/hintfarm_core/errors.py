"""Defines the exceptions that hintfarm raises."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping

    from hintfarm_core.v1.compile_pb2 import Failure


class Error(Exception):
    """Every exception that hintfarm raises derives from this one."""


class RequestError(Error, ValueError):
    """The request or the call is wrong. Sending it again will not help."""


class AccessError(RequestError):
    """The farm does not know the caller, or does not allow it this call."""


class NotFoundError(RequestError):
    """The farm has no such compiler version, submission or blob."""


class UnavailableError(Error, ConnectionError):
    """No farm could be reached or could serve the call, and the retries have run out."""


class DeadlineError(Error, TimeoutError):
    """The call's deadline passed."""


class CompileError(Error):
    """A compile failed. `failures` has the cause for each failed target."""

    def __init__(self, failures: "Mapping[str, Failure]") -> None:
        super().__init__(failures)
        self.failures = failures

    def __str__(self) -> str:
        return "\n".join(f"{target}: {failure.message}" for target, failure in self.failures.items())
