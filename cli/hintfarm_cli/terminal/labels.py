"""Formats the report's enums and ranges as text."""

from collections import Counter
from collections.abc import Iterable

from hintfarm_core.v1 import kernel_report_pb2 as schema
from hintfarm_core.v1 import report_pb2

# A newer farm may send values that are not listed here.
UNKNOWN = "unknown"

_FATES = {
    schema.HINT_FATE_DELIVERED: "delivered",
    schema.HINT_FATE_FOLDED: "folded",
    schema.HINT_FATE_DROPPED: "dropped",
}
_ORIGINS = {
    schema.HINT_ORIGIN_CALLER: "caller",
    schema.HINT_ORIGIN_SOURCE: "source",
    schema.HINT_ORIGIN_INFERRED: "inferred",
}
_ANNOTATIONS = {
    schema.ANNOTATION_KIND_RANGE: "range",
    schema.ANNOTATION_KIND_LLVM_ASSUME: "llvm.assume",
    schema.ANNOTATION_KIND_OP_ASSUME_TRUE: "OpAssumeTrueKHR",
}
_ACTIONS = {
    schema.LOOP_ACTION_KEPT: "kept",
    schema.LOOP_ACTION_REMOVED: "removed",
    schema.LOOP_ACTION_INLINED: "inlined",
    schema.LOOP_ACTION_CONDITIONAL: "made conditional",
    schema.LOOP_ACTION_UNROLLED: "unrolled",
}
_PREFERENCE_FATES = {
    report_pb2.PREFERENCE_FATE_BUILT: "built",
    report_pb2.PREFERENCE_FATE_PROMISED: "promised already",
    report_pb2.PREFERENCE_FATE_UNREACHABLE: "unreachable",
    report_pb2.PREFERENCE_FATE_DROPPED: "dropped",
}


def range_text(values: schema.Range) -> str:
    """Format a range in the syntax of a hint."""
    if values.HasField("max") and values.min == values.max:
        return str(values.min)
    bounds = f"{values.min}..{values.max if values.HasField('max') else ''}"
    return f"{bounds}%{values.multiple}" if values.multiple > 1 else bounds


def fate(hint: schema.HintReport) -> str:
    return _FATES.get(hint.fate, UNKNOWN)


def preference_fate(preference: report_pb2.PreferenceReport) -> str:
    return _PREFERENCE_FATES.get(preference.fate, UNKNOWN)


def shapes(variant: report_pb2.Variant) -> str:
    return variant.shapes or "any other shape"


def origin(kind: "schema.HintOrigin.ValueType", position: schema.Position) -> str:
    name = _ORIGINS.get(kind, UNKNOWN)
    return f"{name} {position.line}:{position.column}" if position.line and name == "source" else name


def annotation(found: schema.Annotation, stated: schema.Range) -> str:
    """Return an annotation's kind, and its range if that differs from the hint's."""
    form = _ANNOTATIONS.get(found.kind, UNKNOWN)
    return form if range_text(found.range) == range_text(stated) else f"{form} {range_text(found.range)}"


def action(loop: schema.LoopReport) -> str:
    return _ACTIONS.get(loop.action, UNKNOWN)


def trips(loop: schema.LoopReport) -> str:
    return range_text(
        schema.Range(min=loop.min_trips, max=loop.max_trips if loop.HasField("max_trips") else None)
    )


def workgroup(kernel: schema.KernelReport) -> str:
    return "x".join(map(str, kernel.workgroup_size))


def tally(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())
