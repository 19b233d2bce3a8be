"""Builds the tables about a whole comparison: its arms, failures, gates and measured runs."""

from collections import defaultdict

from hintfarm_cli.comparison.render.table import BAD, GOOD, QUIET, Cell, Column, Table
from hintfarm_cli.text import pluralize
from hintfarm_core.comparison.formatting import duration, number
from hintfarm_core.v1 import compare_pb2
from hintfarm_core.v1.compare_pb2 import Comparison, MeasuredRun

STATIC = "Kernel figures are static: they are read from the compiled code, and are no measure of speed."
_EMULATED = "Instructions count once for each wave, and bytes are those of global memory. Neither is a time."
_COUNTS = {
    "launches": Column("launches", optional=2),
    "instructions": Column("instructions"),
    "matrix_instructions": Column("matrix", optional=1),
    "bytes_read": Column("read", optional=1),
    "bytes_written": Column("written", optional=2),
}
_OUTCOMES = {
    compare_pb2.RUN_OUTCOME_NOT_RUN: Cell("not run", QUIET),
    compare_pb2.RUN_OUTCOME_DISAGREES: Cell("WRONG RESULT", BAD),
    compare_pb2.RUN_OUTCOME_FAILED: Cell("failed", BAD),
}


def failure_reasons(comparison: Comparison) -> list[str]:
    """Return the reasons why the comparison fails, or an empty list if it passes."""
    outcomes = [run.outcome for run in comparison.runs]
    counts = (
        (sum(result.HasField("failure") for result in comparison.results), "failed compile"),
        (len(comparison.violations), "gate violation"),
        (outcomes.count(compare_pb2.RUN_OUTCOME_DISAGREES), "wrong result"),
        (outcomes.count(compare_pb2.RUN_OUTCOME_FAILED), "failed run"),
    )
    return [pluralize(count, noun) for count, noun in counts if count]


def verdict(comparison: Comparison) -> Cell:
    if found := failure_reasons(comparison):
        return Cell(f"Failed: {', '.join(found)}.", BAD)
    gates = f" Every gate held: {', '.join(comparison.fail_on)}." if comparison.fail_on else ""
    compiled = f"Every arm compiled {pluralize(len(comparison.sources), 'source')}.{gates}"
    if left_out := sum(run.outcome == compare_pb2.RUN_OUTCOME_NOT_RUN for run in comparison.runs):
        return Cell(f"{compiled} {left_out:,} of {len(comparison.runs):,} runs could not be made.")
    agree = comparison.runs and not any(run.results_differ for run in comparison.runs)
    return Cell(compiled + (" The arms agree numerically." if agree else ""), GOOD)


def source_cell(comparison: Comparison, source: int) -> Cell:
    """Return a source's name, or an empty cell if it is the only source, which hides the column."""
    return Cell(comparison.sources[source] if len(comparison.sources) > 1 else "")


def arms_table(comparison: Comparison) -> Table:
    rows = []
    for index, arm in enumerate(comparison.arms):
        results = [result for result in comparison.results if result.arm == index and not result.absent]
        failed = sum(result.HasField("failure") for result in results)
        seconds = sum(result.compile_seconds for result in results)
        targets = sorted({result.target for result in results})
        rows.append(
            [
                Cell(arm.name + ("" if index else " (baseline)")),
                Cell(targets[0] if len(targets) == 1 else f"{len(targets)} targets"),
                Cell(", ".join(sorted({result.compiler.version for result in results} - {""}))),
                Cell(number(len(results) - failed)),
                Cell(number(failed), BAD if failed else ""),
                Cell(number(sum(result.cached for result in results))),
                Cell(number(sum(result.kernels for result in results))),
                Cell(duration(seconds) if seconds else ""),
            ]
        )
    columns = [Column("arm", words=True), Column("target", optional=1), Column("IREE", optional=2)]
    columns += [Column("compiled"), Column("failed"), Column("cached", optional=3), Column("kernels")]
    return Table("Arms", [*columns, Column("compile time", optional=1)], rows).without_empty_columns()


def problem_tables(comparison: Comparison) -> list[Table]:
    return [table for table in (_failures(comparison), _violations(comparison)) if table.rows]


def _failures(comparison: Comparison) -> Table:
    arms = defaultdict(list)
    for result in comparison.results:
        if result.HasField("failure"):
            arms[result.source, result.failure.message].append(comparison.arms[result.arm].name)
    rows = [
        [source_cell(comparison, source), Cell(", ".join(names)), Cell(message, BAD)]
        for (source, message), names in arms.items()
    ]
    columns = [Column(title, words=True) for title in ("source", "arms", "cause")]
    return Table("Failed compiles", columns, rows).without_empty_columns()


def _violations(comparison: Comparison) -> Table:
    rows = [
        [
            Cell(row.gate),
            Cell(comparison.arms[row.arm].name if row.arm and len(comparison.arms) > 2 else ""),
            source_cell(comparison, row.source) if row.HasField("source") else Cell(),
            Cell(row.kernel),
            Cell(row.message, BAD),
        ]
        for row in comparison.violations
    ]
    columns = [Column(title, words=True) for title in ("gate", "arm", "source", "kernel", "found")]
    return Table("Gate violations", columns, rows).without_empty_columns()


def run_tables(comparison: Comparison, with_kernels: bool = True) -> list[Table]:
    """Return a table for each function that ran, and one that lists the runs that were not timed."""
    functions = defaultdict(list)
    untimed = defaultdict(list)
    for run in comparison.runs:
        subject = f"{comparison.sources[run.source]} {run.function}".strip()
        functions[run.source, subject].append(run)
        if run.outcome in _OUTCOMES:
            untimed[run.arm, run.outcome, run.reason].append(subject)
    columns = [Column("arm", words=True), Column("median"), Column("time ratio"), Column("95% interval")]
    columns += [Column("verdict"), Column("largest error", optional=1)]
    tables = []
    for (_, subject), runs in functions.items():
        counted = [run for run in runs if run.outcome == compare_pb2.RUN_OUTCOME_COUNTED]
        others = [run for run in runs if run not in counted]
        if any(run.device for run in others):
            measured = [_run_row(comparison, run) for run in others]
            tables.append(Table("Measured", columns, measured, _conditions(others), subject))
        if counted:
            tables.append(_counts(comparison, counted, with_kernels)._replace(subject=subject))
    rows = [
        [
            Cell(comparison.arms[arm].name),
            Cell(
                ""
                if len(functions) == 1
                else subjects[0] + f" and {len(subjects) - 1:,} more" * bool(subjects[1:])
            ),
            Cell(reason, _OUTCOMES[outcome].tone),
        ]
        for (arm, outcome, reason), subjects in untimed.items()
    ]
    tables.append(
        Table("Not timed", [Column(title, words=True) for title in ("arm", "source", "cause")], rows)
    )
    return [table.without_empty_columns() for table in tables if table.rows]


def _counts(comparison: Comparison, runs: list[MeasuredRun], with_kernels: bool) -> Table:
    """Give each arm a row for the whole call, and one for each of its kernels."""
    totals = [[sum(getattr(kernel, field) for kernel in run.kernels) for field in _COUNTS] for run in runs]
    rows = []
    for run, total in zip(runs, totals, strict=True):
        ratio = Cell(f"{total[1] / totals[0][1]:.3f}" if totals[0][1] and run is not runs[0] else "")
        rows.append(
            [Cell(comparison.arms[run.arm].name), Cell("all"), ratio, *(Cell(number(n)) for n in total)]
        )
        rows += (
            [Cell(), Cell(kernel.name), Cell(), *(Cell(number(getattr(kernel, field))) for field in _COUNTS)]
            for kernel in (run.kernels if with_kernels else ())
        )
    columns = [Column("arm", words=True), Column("kernel", words=True), Column("ratio"), *_COUNTS.values()]
    return Table("Emulated", columns, rows, f"{_conditions(runs)} {_EMULATED}")


def _run_row(comparison: Comparison, run: MeasuredRun) -> list[Cell]:
    arm, ratio = Cell(comparison.arms[run.arm].name), run.ratio
    if run.outcome != compare_pb2.RUN_OUTCOME_TIMED:
        return [arm, Cell(), Cell(), Cell(), _OUTCOMES[run.outcome], Cell()]
    median = Cell(duration(run.seconds.median))
    if not run.HasField("ratio"):
        return [arm, median, Cell(), Cell(), Cell("reference", QUIET), Cell()]
    judged = Cell("faster", GOOD) if ratio.median < 1 else Cell("slower", BAD)
    return [
        *(arm, median, Cell(f"{ratio.median:.3f}"), Cell(f"{ratio.low:.3f} to {ratio.high:.3f}")),
        Cell("inside the noise", QUIET) if ratio.inside_noise else judged,
        Cell(f"{run.max_difference:.2g}"),
    ]


def _conditions(runs: list[MeasuredRun]) -> str:
    sentences = []
    for run in runs:
        if run.device:
            sentences += [f"On {run.device}.", f"Inputs: {', '.join(run.inputs) or 'none'}.", *run.notes]
        if run.results_differ:
            sentences.append("The results differ, as the sources do.")
        if run.seconds.count:
            sentences.append(f"{run.seconds.count} interleaved rounds.")
    return " ".join(dict.fromkeys(sentences))
