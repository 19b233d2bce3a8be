"""Chooses the fast paths to try for a dispatch."""

from collections.abc import Iterator

from hintfarm_pipelines.kernel.build import Attempt, Build


def attempts(build: Build) -> Iterator[Attempt]:
    """Yield the attempts that precede IREE's own configuration, best first."""
    yield from ()
