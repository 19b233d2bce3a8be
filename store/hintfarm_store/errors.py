"""The store's exceptions. Its callers never see one of redis-py's."""

from hintfarm_core.errors import Error


class StoreError(Error):
    """The base of the store's exceptions. Each message is safe to show to a caller."""


class UnavailableError(StoreError):
    """Redis cannot be reached, or no worker has ever joined the farm. Asking again may work."""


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
