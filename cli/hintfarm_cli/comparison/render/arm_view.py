"""Builds the tables that compare one arm with the baseline."""

from hintfarm_cli.comparison.render.table import BAD, GOOD, QUIET, Cell, Column, Table
from hintfarm_cli.comparison.render.view import source_cell
from hintfarm_cli.text import pluralize
from hintfarm_core.comparison import metrics
from hintfarm_core.comparison.formatting import change_text, number, percent, sides_text
from hintfarm_core.v1.compare_pb2 import (
    PAIRING_EDIT,
    PAIRING_FINGERPRINT,
    PAIRING_SITE,
    ArmSummary,
    ComparedKernel,
    Comparison,
    KernelPair,
    MetricChange,
    MetricSummary,
)
from hintfarm_core.v1.kernel_report_pb2 import KernelPath

_KERNEL_COLUMNS = {
    "vgprs": Column("VGPRs"),
    "sgprs": Column("SGPRs", optional=5),
    "spills": Column("spills"),
    "lds_bytes": Column("LDS", optional=3),
    "occupancy": Column("occup."),
    "code_size": Column("bytes", optional=6),
    "instructions": Column("instr."),
    "matrix_instructions": Column("matrix", optional=1),
    "loops": Column("loops", optional=2),
    "hints_delivered": Column("hints", optional=4),
}
_SUMMARY_COLUMNS = (
    *(Column("metric"), Column("total"), Column("geomean"), Column("lower"), Column("higher")),
    *(Column("count", optional=2), Column("mean", optional=3), Column("dev.", optional=3)),
    *(Column("min"), Column("25%", optional=4), Column("median", optional=1), Column("75%", optional=4)),
    Column("max"),
)
_LEADING = ("matrix_cores", "spills", "occupancy", "vgprs", "instructions")


def tone(metric: str, delta: float) -> str:
    gain = delta * metrics.better(metric)
    return "" if not gain or metric == metrics.COMPILE_SECONDS else GOOD if gain > 0 else BAD


class ArmView:
    def __init__(self, comparison: Comparison, summary: ArmSummary) -> None:
        self._comparison, self.summary = comparison, summary
        self.name = comparison.arms[summary.arm].name
        self.title = f"{self.name} against {comparison.arms[0].name}"
        self.pairs = sorted(
            (pair for pair in comparison.pairs if pair.arm == summary.arm), key=_display_order
        )

    def counts(self) -> str:
        summary = self.summary
        guessed = sum(pair.pairing not in (0, PAIRING_FINGERPRINT) for pair in self.pairs)
        rest = (
            (summary.only_in_baseline, "only in the baseline"),
            (summary.only_in_arm, "only in this arm"),
            (guessed, "paired by name or place"),
            (
                summary.small,
                f"under {self._comparison.min_instructions:,} instructions and not in the statistics",
            ),
        )
        parts = [
            f"{pluralize(summary.pairs, 'pair')} of kernels",
            f"{summary.equal_binaries:,} with equal binaries",
        ]
        text = ", ".join(parts + [f"{count:,} {words}" for count, words in rest if count]) + "."
        if any(pair.pairing and pair.baseline.backend != pair.kernel.backend for pair in self.pairs):
            text += " Figures that mean nothing across backends stand side by side."
        return text

    def changed_metrics(self, with_mix: bool) -> list[MetricSummary]:
        """Return the metrics that changed. Compile time always does, so it is never listed alone."""
        rows = [row for row in self.summary.metrics if row.lower or row.higher]
        if all(row.metric == metrics.COMPILE_SECONDS for row in rows) and self.same_binaries:
            return []
        return [row for row in rows if with_mix or not row.metric.startswith(metrics.MIX)]

    @property
    def same_binaries(self) -> bool:
        return all(pair.binaries_equal for pair in self.pairs)

    def statistics(self, with_mix: bool) -> Table:
        changed = self.changed_metrics(with_mix)
        same = [
            metrics.title(row.metric)
            for row in self.summary.metrics
            if not row.lower and not row.higher and row.metric in metrics.METRICS
        ]
        notes = [f"Unchanged: {', '.join(same)}." if changed else "No change."] if same else []
        for words, counts in (
            ("* Rose from 0, so in no percentage", {row.metric: row.from_zero for row in changed}),
            ("* Fell to 0, so not in the geomean", {row.metric: row.to_zero for row in changed}),
        ):
            if any(counts.values()):
                listed = (
                    f"{metrics.title(metric)} in {count:,}" for metric, count in counts.items() if count
                )
                notes.append(f"{words}: {', '.join(listed)}.")
        if self.summary.pairs - self.summary.small == 1:
            return Table(
                "Change",
                [Column("metric"), Column("change")],
                list(map(_single_pair_row, changed)),
                notes[0] if same else "",
            )
        return Table("Change per kernel", _SUMMARY_COLUMNS, list(map(_summary_row, changed)), " ".join(notes))

    def outliers(self, each: int) -> Table:
        by_name = {row.metric: row for row in self.summary.metrics}
        rows = [
            [
                Cell(metrics.title(name)),
                Cell(change_text(outlier.change), tone(name, outlier.change.delta)),
                source_cell(self._comparison, outlier.source),
                Cell(outlier.kernel),
            ]
            for name in _LEADING
            if name in by_name
            for outlier in (*by_name[name].wins[:each], *by_name[name].losses[:each])
        ]
        columns = [
            Column("metric"),
            Column("change"),
            Column("source", words=True),
            Column("kernel", words=True),
        ]
        return Table("Largest wins and losses", columns, rows).without_empty_columns()

    def kernels(self, with_equal: bool) -> Table:
        """Return the table of kernels: unpaired ones first, and then the pairs that changed most."""
        pairs = [pair for pair in self.pairs if with_equal or not pair.binaries_equal]
        changes = [{change.metric: change for change in pair.changes} for pair in pairs]
        shown = [
            name
            for name in _KERNEL_COLUMNS
            if any(name in row and (row[name].baseline or row[name].value) for row in changes)
        ]
        rows = [
            [
                source_cell(self._comparison, pair.source),
                Cell(pair.baseline.name or pair.kernel.name),
                Cell(_counterpart(pair)),
                _state(pair),
            ]
            + [_change_cell(row[name]) if name in row else Cell() for name in shown]
            for pair, row in zip(pairs, changes, strict=True)
        ]
        columns = [Column("source", words=True), Column("kernel", words=True)]
        columns += [Column("at", words=True), Column("pair")]
        return Table(
            "Kernels", columns + [_KERNEL_COLUMNS[name] for name in shown], rows
        ).without_empty_columns()

    def paths(self) -> Table:
        """Return the paths of both sides of each pair whose code was chosen differently."""
        rows, seen = [], set()
        for pair in self.pairs:
            sides = {self._comparison.arms[0].name: pair.baseline, self.name: pair.kernel}
            if _paths(pair.baseline) == _paths(pair.kernel) or not (
                pair.pairing or any(each.paths for each in sides.values())
            ):
                continue
            for arm, side in sides.items():
                if (pair.source, arm, side.name) not in seen:
                    seen.add((pair.source, arm, side.name))
                    start = [source_cell(self._comparison, pair.source), Cell(side.name), Cell(arm)]
                    for place, path in enumerate(_paths(side)):
                        first = [*start, Cell(path[0])] if place == 0 else [Cell()] * 4
                        rows.append([*first, *map(Cell, path[1:])])
        columns = [Column(title, words=True) for title in ("source", "kernel", "arm")]
        columns += [Column("configuration", words=True, optional=1)]
        columns += [Column(title, words=True) for title in ("sizes", "path")]
        return Table("Paths", columns, rows).without_empty_columns()


def _single_pair_row(row: MetricSummary) -> list[Cell]:
    """Format a metric without its distribution, since a single pair has none."""
    delta = row.total - row.baseline_total
    change = MetricChange(baseline=row.baseline_total, value=row.total, delta=delta, percent=row.percent.mean)
    return [Cell(metrics.title(row.metric)), Cell(change_text(change), tone(row.metric, delta))]


def _summary_row(row: MetricSummary) -> list[Cell]:
    spread, name = row.percent, row.metric
    total = MetricChange(baseline=row.baseline_total, value=row.total, delta=row.total - row.baseline_total)

    def share(value: float, known: bool = bool(spread.count)) -> Cell:
        return Cell(percent(value), tone(name, value)) if known else Cell("-", QUIET)

    return [
        Cell(metrics.title(name) + "*" * bool(row.from_zero or row.to_zero)),
        Cell(sides_text(total), tone(name, total.delta)),
        # Where most changes are from or to 0, the mean of the rest would mislead.
        share(row.geomean_percent, row.lower + row.higher > 2 * (row.from_zero + row.to_zero)),
        Cell(number(row.lower), tone(name, -row.lower)),
        Cell(number(row.higher), tone(name, row.higher)),
        Cell(number(spread.count)),
        share(spread.mean),
        Cell(f"{spread.deviation:,.1f}" if spread.count else "-"),
        *map(share, (spread.min, spread.lower_quartile, spread.median, spread.upper_quartile, spread.max)),
    ]


def _counterpart(pair: KernelPair) -> str:
    """Name the bucket or the static twin that a row is about, if it is about one."""
    old, new = ("; ".join(side.preferred_for) for side in (pair.baseline, pair.kernel))
    if pair.pairing and old and old != new:
        return f"{old} → {new or 'general'}"
    if new or old:
        return new or old
    return pair.kernel.name.rpartition("_")[0] if pair.pairing in (PAIRING_SITE, PAIRING_EDIT) else ""


def _paths(kernel: ComparedKernel) -> list[tuple[str, ...]]:
    """List a kernel's paths by configuration, sizes and name. A kernel without a fast path has one."""
    if not kernel.paths:
        return [(kernel.configuration, "any", "")] if kernel.configuration else []
    return [(kernel.configuration, each.sizes, path_text(each)) for each in kernel.paths]


def path_text(path: KernelPath) -> str:
    memory = [f"{path.workgroup_memory_bytes:,} shared bytes"] if path.workgroup_memory_bytes else []
    return ", ".join([path.name, *memory, *(["matrix cores"] if path.matrix else [])])


def _state(pair: KernelPair) -> Cell:
    if not pair.pairing:
        return Cell("removed" if pair.HasField("baseline") else "added")
    return Cell("equal" if pair.binaries_equal else "small" if pair.small else "", QUIET)


def _change_cell(change: MetricChange) -> Cell:
    shade = tone(change.metric, change.delta) if change.delta else QUIET
    return Cell(sides_text(change), shade, _size(change) if change.HasField("delta") else None)


def _size(change: MetricChange) -> float:
    """Return a sort key for a change. A rise from 0 outranks any percentage."""
    return change.percent if change.HasField("percent") else change.delta * 1e9


def _display_order(pair: KernelPair) -> tuple[bool, bool, bool, float]:
    sizes = [abs(_size(change)) for change in pair.changes if change.metric in _LEADING]
    return bool(pair.pairing), pair.binaries_equal, pair.small, -max(sizes, default=0)
