"""Maps the farm's exceptions to gRPC statuses."""

import math
from typing import NamedTuple

import structlog
from grpc import StatusCode

from hintfarm_core.errors import RequestError
from hintfarm_gateway import errors, metrics
from hintfarm_store import errors as store

log = structlog.get_logger()

_CODES: dict[type[Exception], StatusCode] = {
    errors.UnauthenticatedError: StatusCode.UNAUTHENTICATED,
    errors.ForbiddenError: StatusCode.PERMISSION_DENIED,
    errors.NoSuchBlobError: StatusCode.NOT_FOUND,
    errors.DataLossError: StatusCode.DATA_LOSS,
    errors.TooFastError: StatusCode.RESOURCE_EXHAUSTED,
    RequestError: StatusCode.INVALID_ARGUMENT,
    store.WrongDigestError: StatusCode.INVALID_ARGUMENT,
    store.TooLargeError: StatusCode.INVALID_ARGUMENT,
    store.PinError: StatusCode.INVALID_ARGUMENT,
    store.UnknownPinError: StatusCode.NOT_FOUND,
    store.UnknownCompilerError: StatusCode.NOT_FOUND,
    store.UnknownSubmissionError: StatusCode.NOT_FOUND,
    store.MissingBlobError: StatusCode.FAILED_PRECONDITION,
    store.FullError: StatusCode.RESOURCE_EXHAUSTED,
    store.UnavailableError: StatusCode.UNAVAILABLE,
}
# Each series starts at 0, so that an alert sees its first increase.
_COUNTS = {code: metrics.REFUSALS.labels(code.name) for code in (*_CODES.values(), StatusCode.INTERNAL)}
# A status travels as metadata, of which clients take 8 KiB, and each byte may be escaped as three.
_MESSAGE_BYTES = 2000
# Tells a client that the status is not a proxy's.
_OWN = ("hintfarm-gateway", "1")


class Status(NamedTuple):
    code: StatusCode
    message: str
    trailers: tuple[tuple[str, str], ...] = (_OWN,)


def status_of(error: Exception) -> Status:
    """Return the status for an exception, and count it in the metrics."""
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), StatusCode.INTERNAL)
    _COUNTS[code].inc()
    if code is StatusCode.INTERNAL:
        log.error("call failed", exc_info=error)
        return Status(code, "the gateway met a fault of its own; its log has the cause")
    if isinstance(error, errors.TooFastError | store.FullError):
        pushback = ("grpc-retry-pushback-ms", str(math.ceil(error.retry_seconds * 1000)))
        return Status(code, str(error), (_OWN, pushback))
    return Status(code, _shortened(str(error)))


def _shortened(message: str) -> str:
    """Shorten a message in the middle, where it quotes the request, to keep the cause at its end."""
    data = message.encode(errors="replace")
    if len(data) > _MESSAGE_BYTES:
        data = data[: _MESSAGE_BYTES // 2] + b" ... " + data[-_MESSAGE_BYTES // 2 :]
    return data.decode(errors="ignore")
