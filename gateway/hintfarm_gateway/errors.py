"""The gateway's own refusals. A wrong request is a `RequestError`, and the rest come from the store."""

from hintfarm_core.errors import Error


class UnauthenticatedError(Error):
    """The caller sent no credential that the farm knows."""


class ForbiddenError(Error):
    """The caller is authenticated, but lacks the permission."""


class NoSuchBlobError(Error):
    """The tenant has no blob with this digest."""


class DataLossError(Error):
    """The blob that is being downloaded does not match its digest."""


class TooFastError(Error):
    """The tenant has exceeded its rate limit."""

    def __init__(self, message: str, retry_seconds: float) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class SettingsError(Error):
    """The gateway cannot start as it was configured. The message is written for the operator."""
