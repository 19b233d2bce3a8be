"""The order of a finished Comparison's rows."""

from hintfarm_core.v1.compare_pb2 import Comparison


def sort_rows(comparison: Comparison) -> None:
    """Put the rows in the order of the request, whichever source ended first."""
    comparison.results.sort(key=lambda row: (row.source, row.arm))
    comparison.pairs.sort(key=lambda row: (row.source, row.arm))
    comparison.violations.sort(key=lambda row: (not row.HasField("source"), row.source, row.arm))
