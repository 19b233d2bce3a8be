"""Renders a comparison as CSV, with a row for each pair of kernels, and for each failed compile."""

import csv
import io

from hintfarm_core.comparison.metrics import metric_order
from hintfarm_core.text import plain
from hintfarm_core.v1.compare_pb2 import Comparison, KernelPair, Pairing

_TEXTS = ("source", "arm", "baseline_kernel", "kernel", "pairing", "binaries_equal", "small", "failure")
_FIELDS = ("baseline", "value", "delta", "percent")


def to_csv(comparison: Comparison) -> str:
    names = sorted({change.metric for pair in comparison.pairs for change in pair.changes}, key=metric_order)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_TEXTS, *(f"{name}_{field}" for name in names for field in _FIELDS)])
    writer.writeheader()
    for result in comparison.results:
        if result.HasField("failure"):
            writer.writerow(
                _source_and_arm(comparison, result.source, result.arm)
                | {"failure": _escaped(result.failure.message)}
            )
    for pair in comparison.pairs:
        writer.writerow(_source_and_arm(comparison, pair.source, pair.arm) | _pair(pair))
    return text.getvalue()


def _source_and_arm(comparison: Comparison, source: int, arm: int) -> dict[str, str]:
    return {"source": _escaped(comparison.sources[source]), "arm": _escaped(comparison.arms[arm].name)}


def _pair(pair: KernelPair) -> dict[str, str]:
    return {
        "baseline_kernel": _escaped(pair.baseline.name),
        "kernel": _escaped(pair.kernel.name),
        "pairing": Pairing.Name(pair.pairing).removeprefix("PAIRING_").lower()
        if pair.pairing
        else "unpaired",
        "binaries_equal": str(pair.binaries_equal).lower(),
        "small": str(pair.small).lower(),
    } | {
        f"{change.metric}_{field.name}": f"{round(value, 4):.15g}"
        for change in pair.changes
        for field, value in change.ListFields()
        if field.name in _FIELDS
    }


def _escaped(text: str) -> str:
    """Escape text that a spreadsheet would run as a formula. Some split cells at semicolons too."""
    pieces = plain(text).split(";")
    return ";".join(
        f"'{piece}" if piece.lstrip(' "').startswith(tuple("=+-@")) else piece for piece in pieces
    )
