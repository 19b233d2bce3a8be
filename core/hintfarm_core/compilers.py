"""Matches a requested compiler version against the compilers that are available."""

from collections.abc import Iterable

from hintfarm_core.v1.report_pb2 import Compiler


def match_compiler(version: str, compilers: Iterable[Compiler]) -> Compiler | None:
    """Return the first compiler that `version` selects. `3.13` selects 3.13.0, and `""` selects any."""
    matches = (each for each in compilers if not version or f"{each.version}.".startswith(f"{version}."))
    return next(matches, None)
