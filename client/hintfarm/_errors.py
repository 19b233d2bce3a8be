"""The exceptions that hintfarm raises."""


class Error(Exception):
    """The base of every exception that hintfarm raises."""


class RequestError(Error, ValueError):
    """The request or the call is wrong. Sending it again will not help."""
