"""Defines the exception that ends a step."""

import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_INTERNAL, Failure, FailureKind
from hintfarm_core.v1.report_pb2 import SEVERITY_ERROR, Diagnostic


class StepError(Exception):
    """Ends a step with a failure that the caller will read."""

    def __init__(
        self, kind: FailureKind.ValueType, message: str, diagnostics: Iterable[Diagnostic] = ()
    ) -> None:
        super().__init__(message)
        self.failure = Failure(kind=kind, message=message, diagnostics=diagnostics)


def first_error(diagnostics: Sequence[Diagnostic]) -> str:
    """Return the place and the first line of the first error, or nothing if there is none."""
    first = next((each for each in diagnostics if each.severity == SEVERITY_ERROR), Diagnostic())
    place = f"line {first.position.line}, column {first.position.column}: " if first.position.line else ""
    return place + first.message.partition("\n")[0]


def internal_failure(error: Exception) -> Failure:
    """Describe an exception that nothing expected."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    message = f"a fault in hintfarm at {Path(place.filename).name}:{place.lineno}: {error!r:.2000}"
    return Failure(kind=FAILURE_KIND_INTERNAL, message=message)
