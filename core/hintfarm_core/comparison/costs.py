"""Turns measured runs into the change of a whole call's cost, and each kernel's share of it."""

from collections.abc import Iterator, Sequence

from hintfarm_core.comparison.formatting import percent
from hintfarm_core.comparison.gates import Gate
from hintfarm_core.v1.compare_pb2 import (
    RUN_OUTCOME_COUNTED,
    RUN_OUTCOME_TIMED,
    CallCost,
    Comparison,
    KernelCost,
    KernelPair,
    MeasuredRun,
    Violation,
)

INSTRUCTIONS, SECONDS = "instructions", "seconds"
# The names of some kernels in the baseline, and of their counterparts in the arm.
_Group = tuple[set[str], set[str]]


def call_costs(runs: Sequence[MeasuredRun], pairs: Sequence[KernelPair]) -> Iterator[CallCost]:
    """Yield a cost for each function and arm that ran as the baseline did. All rows are of one source."""
    baselines = {run.function: run for run in runs if run.arm == 0}
    for run in runs:
        old = baselines.get(run.function)
        if run.arm and old and old.outcome == run.outcome in (RUN_OUTCOME_COUNTED, RUN_OUTCOME_TIMED):
            cost = call_cost(old, run)
            groups = _groups([pair for pair in pairs if pair.arm == run.arm])
            if run.outcome == RUN_OUTCOME_COUNTED:
                cost.kernels.extend(_counted_kernels(groups, old, run))
            else:
                cost.kernels.extend(_changed_kernels([pair for pair in pairs if pair.arm == run.arm]))
            yield cost


def call_cost(old: MeasuredRun, run: MeasuredRun) -> CallCost:
    cost = CallCost(
        source=run.source, arm=run.arm, function=run.function, device=run.device, inputs=run.inputs
    )
    if run.outcome == RUN_OUTCOME_COUNTED:
        cost.unit = INSTRUCTIONS
        cost.baseline, cost.value = (
            sum(kernel.instructions for kernel in each.kernels) for each in (old, run)
        )
        cost.percent = cost.least_percent = 100 * (cost.value - cost.baseline) / max(cost.baseline, 1)
    else:
        cost.unit, cost.baseline, cost.value = SECONDS, old.seconds.median, run.seconds.median
        cost.percent, cost.least_percent = 100 * run.ratio.median - 100, 100 * run.ratio.low - 100
        cost.inside_noise = run.ratio.inside_noise
    return cost


def cost_violations(gate: Gate, comparison: Comparison) -> Iterator[Violation]:
    """A time fails only if all of its confidence interval does. A call that could not be measured fails."""
    measured = {(each.source, each.arm, each.function) for each in comparison.costs}
    for cost in comparison.costs:
        if cost.least_percent > gate.allowed:
            # On a device it is known which kernel took the time only if no other has changed.
            blamed = cost.kernels[0] if cost.kernels and cost.kernels[0].HasField("share") else KernelCost()
            message = f"a call of {cost.function} costs {percent(cost.percent)} in {cost.unit}"
            name = ", ".join(blamed.kernels or blamed.baseline_kernels)
            yield Violation(gate=gate.text, arm=cost.arm, source=cost.source, kernel=name, message=message)
    for run in comparison.runs:
        if run.arm and (run.source, run.arm, run.function) not in measured:
            message = f"nothing was checked: {run.function or 'it'} did not run on one device under both arms"
            yield Violation(gate=gate.text, arm=run.arm, source=run.source, message=message)


def _groups(pairs: Sequence[KernelPair]) -> list[_Group]:
    """Join the pairs that share a kernel, so that no kernel's work counts twice."""
    groups: list[_Group] = []
    for pair in pairs:
        old, new = {pair.baseline.name} - {""}, {pair.kernel.name} - {""}
        for other in [each for each in groups if each[0] & old or each[1] & new]:
            groups.remove(other)
            old, new = old | other[0], new | other[1]
        groups.append((old, new))
    return groups


def _counted_kernels(groups: Sequence[_Group], old: MeasuredRun, run: MeasuredRun) -> list[KernelCost]:
    before, after = ({kernel.name: kernel.instructions for kernel in each.kernels} for each in (old, run))
    total, costs = sum(after.values()) - sum(before.values()), []
    for olds, news in groups:
        ran = sorted(olds & before.keys()), sorted(news & after.keys())
        was, now = sum(before[name] for name in ran[0]), sum(after[name] for name in ran[1])
        if was != now:
            share = (now - was) / total if total else None
            costs.append(
                KernelCost(baseline_kernels=ran[0], kernels=ran[1], baseline=was, value=now, share=share)
            )
    return sorted(costs, key=lambda each: -each.share if total else -abs(each.value - each.baseline))


def _changed_kernels(pairs: Sequence[KernelPair]) -> list[KernelCost]:
    """A device times only whole calls, so the share is known only where one kernel has changed."""
    groups = _groups([pair for pair in pairs if not pair.binaries_equal])
    share = 1 if len(groups) == 1 else None
    return [KernelCost(baseline_kernels=sorted(old), kernels=sorted(new), share=share) for old, new in groups]
