"""Builds a comparison's headline: what a whole call costs, and which kernels have changed that."""

from collections.abc import Iterator

from hintfarm_cli.comparison.render.table import BAD, GOOD, QUIET, Cell, Column, Table
from hintfarm_cli.comparison.render.view import source_cell
from hintfarm_core.comparison.costs import INSTRUCTIONS, SECONDS
from hintfarm_core.comparison.formatting import duration, number, percent
from hintfarm_core.v1.compare_pb2 import CallCost, Comparison, KernelCost

_CALLS_WITH_KERNELS = 5
_NO_SHARES = "A device times only whole calls. The emulator gives each kernel's share, for an AMD target."


def cost_tables(comparison: Comparison) -> list[Table]:
    """Return the calls, the worst first, and then the kernels of those that changed most."""
    costs = sorted(comparison.costs, key=lambda each: -each.percent)
    columns = [Column(title, words=True) for title in ("source", "arm", "function")]
    columns += [Column("inputs", words=True, optional=1), Column("cost"), Column("change")]
    rows = [
        [
            source_cell(comparison, each.source),
            Cell(comparison.arms[each.arm].name if len(comparison.arms) > 2 else ""),
            Cell(each.function),
            Cell(", ".join(dict.fromkeys(each.inputs))),
            Cell(cost_text(each).removesuffix(f" {INSTRUCTIONS}")),
            Cell(change_of(each), QUIET if each.inside_noise else _tone(each.percent)),
        ]
        for each in costs
    ]
    note = " ".join(
        dict.fromkeys(
            f"{'Times' if each.unit == SECONDS else 'Instructions'} on {each.device}." for each in costs
        )
    )
    tables = [
        Table("Cost of a call", columns, rows, note),
        *_kernel_tables(comparison, costs),
        _outputs(comparison),
    ]
    return [table.without_empty_columns() for table in tables if table.rows]


def cost_text(cost: CallCost) -> str:
    if cost.unit == SECONDS:
        return f"{duration(cost.baseline)} → {duration(cost.value)}"
    return f"{number(cost.baseline)} → {number(cost.value)} {cost.unit}"


def change_of(cost: CallCost) -> str:
    return percent(cost.percent) + ", inside the noise" * cost.inside_noise


def _kernel_tables(comparison: Comparison, costs: list[CallCost]) -> Iterator[Table]:
    columns = [Column("kernel", words=True), Column("share"), Column("instructions")]
    columns += [Column("was", words=True, optional=1)]
    for cost in [each for each in costs if each.kernels][:_CALLS_WITH_KERNELS]:
        arm = f" {comparison.arms[cost.arm].name}" * (len(comparison.arms) > 2)
        subject = f"{comparison.sources[cost.source]} {cost.function}{arm}"
        has_shares = cost.unit != SECONDS or len(cost.kernels) == 1
        title = "Kernels by their share of the change" if has_shares else "Changed kernels"
        yield Table(
            title, columns, list(map(_kernel_row, cost.kernels)), _NO_SHARES * (not has_shares), subject
        )


def _kernel_row(kernel: KernelCost) -> list[Cell]:
    old, new = ", ".join(kernel.baseline_kernels), ", ".join(kernel.kernels)
    counts = f"{number(kernel.baseline)} → {number(kernel.value)}" if kernel.baseline or kernel.value else ""
    return [
        Cell(new or old),
        Cell(f"{kernel.share:.0%}" if kernel.HasField("share") else ""),
        Cell(counts, _tone(kernel.value - kernel.baseline)),
        Cell("(removed)" if not new else "(added)" if not old else old * (old != new)),
    ]


def _outputs(comparison: Comparison) -> Table:
    rows = [
        [Cell(comparison.sources[each.source]), Cell("removed" if each.arm else "added")]
        for each in comparison.results
        if each.absent
    ]
    return Table("Outputs", [Column("output", words=True), Column("change")], rows)


def _tone(change: float) -> str:
    return BAD if change > 0 else GOOD if change else QUIET
