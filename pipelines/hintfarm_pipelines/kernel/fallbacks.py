"""Chooses the configurations to try when IREE's own fails."""

from collections.abc import Iterator

from hintfarm_core.v1.compile_pb2 import Failure
from hintfarm_pipelines.kernel.build import Attempt, Build


def attempts(build: Build, failure: Failure) -> Iterator[Attempt]:
    """Yield the attempts that follow a failure of IREE's own configuration, best first."""
    yield from ()
