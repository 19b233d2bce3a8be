"""Decides what became of each hint by comparing it with the annotations that were emitted."""

from functools import reduce

from hintfarm_core.ranges import Interval
from hintfarm_core.targets import ASSUME_SUFFIX, ROCDL, Target
from hintfarm_core.v1 import kernel_report_pb2
from hintfarm_core.v1.kernel_report_pb2 import Annotation, AnnotationKind, HintReport, KernelReport, Range
from hintfarm_core.warning_codes import warning
from hintfarm_pipelines.report.annotations import ANY, WORD, EmittedFacts

_Found = dict[AnnotationKind.ValueType, Interval]


def settle_hints(report: KernelReport, target: Target, facts: EmittedFacts) -> None:
    """Give every hint its annotations and a fate. A fate that the pipeline has set already stays."""
    for hint in report.hints:
        if not hint.fate:
            _settle(hint, target, facts)
    for ordinal in facts.emptied:
        if ordinal in facts.read:
            finding = (
                f"IREE turned the full 32-bit range of const{ordinal} into the empty `range(i32 0, 0)`, so "
                "LLVM may delete whatever depends on it, stores too. Do not run this kernel"
            )
            report.warnings.append(warning("empty-range", finding))


def _settle(hint: HintReport, target: Target, facts: EmittedFacts) -> None:
    largest = WORD - 1 if len(hint.constants) == 1 else ANY.max
    wanted = Interval.from_proto(hint.range).intersect(Interval(0, largest))
    found = _found(hint, wanted, facts)
    if found:
        hint.fate = kernel_report_pb2.HINT_FATE_DELIVERED
        hint.annotations.extend(
            Annotation(kind=kind, range=_range(each)) for kind, each in sorted(found.items())
        )
        arrived = reduce(Interval.intersect, found.values(), Interval(0, largest))
        if missing := _missing(wanted, arrived):
            hint.reason = f"its {' and '.join(missing)} did not arrive"
    elif reason := _why_folded(hint, wanted == Interval(0, largest), target, facts):
        hint.fate, hint.reason = kernel_report_pb2.HINT_FATE_FOLDED, reason
    else:
        hint.fate, hint.reason = kernel_report_pb2.HINT_FATE_DROPPED, _why_dropped(hint, target, facts)


def _found(hint: HintReport, wanted: Interval, facts: EmittedFacts) -> _Found:
    if not hint.constants:
        return _found_anywhere(wanted, facts)
    found = dict(facts.stated.get(tuple(hint.constants), {}))
    if len(hint.constants) == 2:
        low, high = (facts.stated.get((ordinal,), {}) for ordinal in hint.constants)
        # Where the code reads only the low word, that word is the value.
        top = (
            reduce(Interval.intersect, high.values(), ANY)
            if hint.constants[1] in facts.read
            else Interval(0, 0)
        )
        for kind in low.keys() | high.keys():
            joined = _join(low.get(kind, ANY), top)
            if joined != ANY:
                found[kind] = found.get(kind, ANY).intersect(joined)
    return found


def _found_anywhere(wanted: Interval, facts: EmittedFacts) -> _Found:
    """Find the closest annotation that covers a local hint, which only its numbers tie to the code."""
    candidates = [(reduce(Interval.intersect, each.values()), each) for each in facts.stated.values()]
    covering = [(bounds, each) for bounds, each in candidates if not _missing(wanted, bounds)]
    return max(covering, key=lambda pair: pair[0].max - pair[0].min)[1] if covering else {}


def _join(low: Interval, high: Interval) -> Interval:
    """Combine the facts on two words into those on their 64-bit value."""
    return Interval(
        high.min * WORD + low.min,
        min(high.max, WORD - 1) * WORD + min(low.max, WORD - 1),
        low.multiple if high.max == 0 else min(low.multiple & -low.multiple, WORD),
    )


def _missing(wanted: Interval, arrived: Interval) -> list[str]:
    """List the parts of a hint that do not follow from what arrived."""
    first = arrived.min + -arrived.min % arrived.multiple
    last = arrived.max - arrived.max % arrived.multiple
    parts = {
        "minimum": first < wanted.min,
        "maximum": last > wanted.max,
        "multiple": (first if first == last else arrived.multiple) % wanted.multiple != 0,
    }
    return [name for name, lost in parts.items() if lost]


def _why_folded(hint: HintReport, says_nothing: bool, target: Target, facts: EmittedFacts) -> str:
    if hint.constants and facts.read.isdisjoint(hint.constants):
        single = hint.range.HasField("max") and hint.range.min == hint.range.max
        return "its one value was compiled in" if single else "the emitted code does not read the value"
    if says_nothing and not set(hint.constants) & set(facts.emptied):
        return "it says no more than the value's type does"
    if not hint.constants and target.backend == ROCDL:
        # On this backend each such hint that is still there at the end becomes an llvm.assume.
        return "the value that it describes was optimised away"
    return ""


def _why_dropped(hint: HintReport, target: Target, facts: EmittedFacts) -> str:
    if set(hint.constants) & set(facts.emptied):
        return "IREE turned the full 32-bit range into an empty one"
    if target.backend != ROCDL:
        if not target.assume:
            return (
                "it guided IREE's lowering, but the driver is not told: that needs SPV_KHR_expect_assume "
                f"and the target {target.name}{ASSUME_SUFFIX}"
            )
        if not hint.constants:
            return "the SPIR-V states nothing of this value: IREE passes on only the hints of push constants"
        if len(hint.constants) == 2:
            return "IREE tells SPIR-V nothing of a value that is passed in two constants"
    if not hint.range.HasField("max") or hint.range.max >= WORD:
        return "IREE passes a constant's range on only when it has two 32-bit bounds"
    return "IREE passes a constant's hint on only when the hint is that constant's one, direct use"


def _range(bounds: Interval) -> Range:
    return Range(
        min=min(bounds.min, ANY.max),
        max=max(bounds.max, 0) if bounds.max < ANY.max else None,
        multiple=bounds.multiple if 1 < bounds.multiple <= ANY.max else 0,
    )
