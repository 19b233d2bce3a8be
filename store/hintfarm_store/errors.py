"""The store's exceptions. Its callers never see one of redis-py's."""

from hintfarm_core.errors import Error


class StoreError(Error):
    """The base of the store's exceptions. Each message is safe to show to a caller."""


class UnavailableError(StoreError):
    """Redis cannot be used, or no worker can take jobs. Asking again may work."""


class BlobStoreError(UnavailableError):
    """The blob store cannot be used."""


class BlobStoreFullError(BlobStoreError):
    """The blob store has no room. A gateway soon collects some of its blobs."""


class FullError(StoreError):
    """The queue, the tenant's share of it, or Redis's memory is full."""

    retry_seconds = 1.0


class TooLargeError(StoreError):
    """A blob would take so much of Redis's memory that storing it would empty the cache."""


class UnknownCompilerError(StoreError):
    """No worker has the compiler version. The message lists the available ones."""


class UnknownSubmissionError(StoreError):
    """The id is unknown, another tenant's, or has expired."""


class MissingBlobError(StoreError):
    """A blob was never stored, or has been evicted."""


class DamagedBlobError(MissingBlobError):
    """A stored blob did not match its digest, and has been dropped."""


class WrongDigestError(StoreError):
    """The bytes to store are not those that their digest names."""


class PinError(StoreError):
    """The farm cannot keep a pin."""


class UnknownPinError(StoreError):
    """The tenant has no pin of the name."""


def cause_of(error: BaseException) -> str:
    """Return what a library said of a fault, for the operator's log."""
    cause = error.__cause__ or error
    return f"{type(cause).__name__}: {str(cause).partition(chr(10))[0]}".removesuffix(": ")
