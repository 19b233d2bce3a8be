"""Parses the gates of `--fail-on`, and finds the kernels and arms that violate them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hintfarm_core.comparison.formatting import change_text, number, percent
from hintfarm_core.comparison.metrics import METRICS, NEITHER, better, title
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.compare_pb2 import ArmSummary, KernelPair, MetricChange, Violation
from hintfarm_core.v1.kernel_report_pb2 import HINT_FATE_DELIVERED, HINT_FATE_FOLDED

MAX_GATES = 64
LOST_HINT, UNPAIRED, BINARY = _EVENTS = ("lost-hint", "unpaired", "binary")
_METRIC_GATE = re.compile(
    r"(?P<geomean>geomean:)?(?P<metric>[a-z_]+)(=(?P<allowed>\d{1,12}(\.\d{1,6})?)(?P<percent>%)?)?", re.A
)
# The cost of a whole call, which only a caller that runs the modules can check.
COST = "cost"
# A healthy kernel has none of these, so any counts as a regression even with no baseline.
_NORMALLY_ZERO = ("spills", "scratch_bytes")


class Gate(NamedTuple):
    text: str
    # Empty for the gates in _EVENTS.
    metric: str = ""
    allowed: float = 0
    in_percent: bool = False
    geomean: bool = False


def parse_gates(texts: Sequence[str]) -> list[Gate]:
    if len(texts) > MAX_GATES:
        raise RequestError(f"a comparison may have {MAX_GATES} gates, not {len(texts)}")
    return list(dict.fromkeys(map(_parse_gate, texts)))


def _parse_gate(written: str) -> Gate:
    text = "".join(written.lower().split())
    if (event := text.replace("_", "-")) in _EVENTS:
        return Gate(event)
    text = text.replace("-", "_")
    found = _METRIC_GATE.fullmatch(text)
    if found and found["metric"] == COST:
        if found["geomean"] or (found["allowed"] and not found["percent"]):
            raise RequestError(f"gate {written!r}: write {COST}, or a threshold in percent such as {COST}=2%")
        return Gate(text, COST, float(found["allowed"] or 0), in_percent=True)
    if found is None or better(found["metric"]) == NEITHER:
        metrics = ", ".join(name for name in METRICS if better(name) != NEITHER)
        raise RequestError(
            f"gate {written[:80]!r} is none of {', '.join(_EVENTS)}, {COST}=N%, METRIC, METRIC=N, "
            f"METRIC=N% and geomean:METRIC=N%; the metrics are {metrics}"
        )
    if found["geomean"] and found["allowed"] and not found["percent"]:
        raise RequestError(f"gate {written!r}: a geometric mean's threshold is in percent; write {text}%")
    return Gate(
        text, found["metric"], float(found["allowed"] or 0), bool(found["percent"]), bool(found["geomean"])
    )


def pair_violations(gates: Sequence[Gate], pair: KernelPair) -> Iterator[Violation]:
    for gate in gates:
        if message := _violation(gate, pair):
            name = pair.baseline.name or pair.kernel.name
            yield Violation(gate=gate.text, arm=pair.arm, source=pair.source, kernel=name, message=message)


def summary_violations(gates: Sequence[Gate], summaries: Sequence[ArmSummary]) -> Iterator[Violation]:
    for gate in gates:
        rows = [(arm.arm, row) for arm in summaries for row in arm.metrics if row.metric == gate.metric]
        if gate.metric and not rows:
            yield Violation(gate=gate.text, message=f"nothing was checked: no pair has {title(gate.metric)}")
        for arm, row in rows if gate.geomean else ():
            # A geometric mean cannot hold a zero, and must not hide the worst change for that.
            unbounded = row.from_zero if better(gate.metric) < 0 else row.to_zero
            if -row.geomean_percent * better(gate.metric) > gate.allowed:
                message = f"the geometric mean of {title(gate.metric)} is {percent(row.geomean_percent)}"
                yield Violation(gate=gate.text, arm=arm, message=message)
            elif unbounded:
                message = f"{title(gate.metric)} worsened from or to 0 in {unbounded} of the pairs"
                yield Violation(gate=gate.text, arm=arm, message=message)


def _violation(gate: Gate, pair: KernelPair) -> str | None:
    if gate.text == UNPAIRED and not pair.pairing:
        return "only the baseline has this kernel" if pair.HasField("baseline") else "the baseline lacks it"
    if gate.text == BINARY and pair.pairing and not pair.binaries_equal:
        return "the binaries differ"
    if gate.text == LOST_HINT:
        return _lost_hints(pair)
    change = find_change(pair, gate.metric)
    if change is None or gate.geomean or pair.small:
        return None
    if (
        not pair.pairing
        and gate.metric in _NORMALLY_ZERO
        and change.value > (0 if gate.in_percent else gate.allowed)
    ):
        return f"{title(gate.metric)} {number(change.value)}, in a kernel that the baseline lacks"
    loss = -change.delta * better(gate.metric)
    if loss > (gate.allowed * change.baseline / 100 if gate.in_percent else gate.allowed):
        return f"{title(gate.metric)} {change_text(change)}"
    return None


def _lost_hints(pair: KernelPair) -> str | None:
    lost = [
        f"const{hint.constants[0]}" + (f" ({hint.reason})" if hint.reason else "")
        for hint in pair.hints
        if hint.baseline == HINT_FATE_DELIVERED and hint.fate not in (HINT_FATE_DELIVERED, HINT_FATE_FOLDED)
    ]
    if lost:
        more = f" and {len(lost) - 1} more" if lost[1:] else ""
        return f"the backend no longer gets the hint on {lost[0]}{more}"
    # Where the constants differ, or the hinted value is no constant, only the counts show a loss.
    delivered, dropped = find_change(pair, "hints_delivered"), find_change(pair, "hints_dropped")
    if delivered and dropped and delivered.delta < 0 < dropped.delta:
        return f"hints delivered {change_text(delivered)}, dropped {change_text(dropped)}"
    return None


def find_change(pair: KernelPair, metric: str) -> MetricChange | None:
    return next((change for change in pair.changes if change.metric == metric), None)
