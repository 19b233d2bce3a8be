"""Orders and truncates the sections of a comparison, for the terminal and for Markdown."""

from collections.abc import Iterator

from hintfarm_cli.comparison.render import view
from hintfarm_cli.comparison.render.arm_view import ArmView
from hintfarm_cli.comparison.render.cost_view import cost_tables
from hintfarm_cli.comparison.render.table import QUIET, Cell, Table
from hintfarm_core.v1.compare_pb2 import Comparison

ROWS = 20


def outline(comparison: Comparison, everything: bool) -> Iterator[ArmView | Table | Cell]:
    """Yield every heading, table and sentence except the verdict."""
    rows = None if everything else ROWS
    yield from (table.first(rows) for table in cost_tables(comparison))
    yield view.arms_table(comparison)
    for summary in comparison.summaries:
        arm = ArmView(comparison, summary)
        yield arm
        yield arm.statistics(with_mix=everything)
        kernels = arm.kernels(with_equal=everything)
        if len(kernels.rows) > ROWS:
            yield arm.outliers(each=2)
        yield kernels.first(rows)
        yield arm.paths().first(rows)
    yield Cell(view.STATIC, QUIET)
    yield from (table.first(rows) for table in view.run_tables(comparison, with_kernels=everything))
    yield from (table.first(rows) for table in view.problem_tables(comparison))
