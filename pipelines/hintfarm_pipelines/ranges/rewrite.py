"""The range stages of one function, in order."""

from collections.abc import Sequence

from hintfarm_pipelines.ranges.analysis import Analysis
from hintfarm_pipelines.ranges.arguments import Arguments
from hintfarm_pipelines.ranges.constants import deliver_constants
from hintfarm_pipelines.ranges.ids import bound_ids
from hintfarm_pipelines.ranges.loops import Loop, rewrite_loops
from hintfarm_pipelines.ranges.syntax import Index
from hintfarm_pipelines.ranges.tiles import fill_tiles
from hintfarm_pipelines.ranges.widths import fit_hints


def rewrite(operations: Index, arguments: Arguments, analysis: Analysis, loops: Sequence[Loop]) -> None:
    """Loops come last: theirs is the one rewrite that frees operations, which the analysis remembers."""
    fit_hints(operations, analysis)
    fill_tiles(operations, analysis)
    deliver_constants(operations, arguments)
    bound_ids(operations, analysis)
    rewrite_loops(loops)
