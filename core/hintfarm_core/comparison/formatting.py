"""Formats a comparison's numbers."""

from hintfarm_core.v1.compare_pb2 import MetricChange


def number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else f"{value:,.2f}"


def percent(value: float) -> str:
    if value == 0:
        return "0%"
    return f"{value:+,.0f}%" if abs(value) >= 100 else f"{value:+.1f}%"


def sides_text(change: MetricChange) -> str:
    """Return `96 → 80`, one number for no change, or `96 | 80` for values that cannot be compared."""
    old = number(change.baseline) if change.HasField("baseline") else "-"
    new = number(change.value) if change.HasField("value") else "-"
    if not change.HasField("delta"):
        return f"{old} | {new}"
    return f"{old} → {new}" if change.delta else new


def change_text(change: MetricChange) -> str:
    return sides_text(change) + (f" ({percent(change.percent)})" if change.percent else "")


def duration(seconds: float) -> str:
    if seconds >= 1 or not seconds:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"
