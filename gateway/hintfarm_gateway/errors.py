"""The gateway's own refusals. A wrong request is a `RequestError`, and the rest come from the store."""

from hintfarm_core.errors import Error


class UnauthenticatedError(Error):
    """The caller is nobody whom the farm knows."""


class ForbiddenError(Error):
    """The caller is known, and may not do this."""


class NoSuchBlobError(Error):
    """The tenant has no blob with this digest."""


class DataLossError(Error):
    """The blob that is being downloaded does not match its digest."""


class TooFastError(Error):
    """The tenant has passed its rate."""

    def __init__(self, message: str, retry_seconds: float) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class SettingsError(Error):
    """The gateway cannot start as it was configured. The message is written for the operator."""
