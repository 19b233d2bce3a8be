"""The report's values in words."""

from collections import Counter
from collections.abc import Iterable

from hintfarm_core.v1 import kernel_report_pb2 as schema
from hintfarm_core.v1.kernel_report_pb2 import (
    Annotation,
    HintReport,
    KernelReport,
    LoopReport,
    Position,
    Range,
)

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


def span(values: Range) -> str:
    """As a hint would state it."""
    if values.HasField("max") and values.min == values.max:
        return str(values.min)
    bounds = f"{values.min}..{values.max if values.HasField('max') else ''}"
    return f"{bounds}%{values.multiple}" if values.multiple > 1 else bounds


def fate(hint: HintReport) -> str:
    return _FATES.get(hint.fate, UNKNOWN)


def origin(kind: "schema.HintOrigin.ValueType", position: Position) -> str:
    name = _ORIGINS.get(kind, UNKNOWN)
    return f"{name} {position.line}:{position.column}" if position.line and name == "source" else name


def annotation(found: Annotation, stated: Range) -> str:
    """Its form, and what it says where that is not the whole hint."""
    form = _ANNOTATIONS.get(found.kind, UNKNOWN)
    return form if span(found.range) == span(stated) else f"{form} {span(found.range)}"


def action(loop: LoopReport) -> str:
    return _ACTIONS.get(loop.action, UNKNOWN)


def trips(loop: LoopReport) -> str:
    return span(Range(min=loop.min_trips, max=loop.max_trips if loop.HasField("max_trips") else None))


def workgroup(kernel: KernelReport) -> str:
    return "x".join(map(str, kernel.workgroup_size))


def tally(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())
