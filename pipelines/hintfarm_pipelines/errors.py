"""Defines the exception that ends a step."""

from collections.abc import Iterable

from hintfarm_core.v1.compile_pb2 import Failure, FailureKind
from hintfarm_core.v1.report_pb2 import Diagnostic


class StepError(Exception):
    """Ends a step with a failure that the caller will read."""

    def __init__(
        self, kind: FailureKind.ValueType, message: str, diagnostics: Iterable[Diagnostic] = ()
    ) -> None:
        super().__init__(message)
        self.failure = Failure(kind=kind, message=message, diagnostics=diagnostics)
