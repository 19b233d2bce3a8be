"""Chooses the paths of a nest, and the tile and the teams of each."""

import os
from collections.abc import Sequence
from functools import partial

from hintfarm_pipelines.rewrites.fast_paths.codegen.axes import Axis
from hintfarm_pipelines.rewrites.fast_paths.codegen.combiners import combiners
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Index, Loop, product
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest
from hintfarm_pipelines.rewrites.fast_paths.codegen.paths import Below, Path
from hintfarm_pipelines.rewrites.fast_paths.codegen.reuse import Roles, roles
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import UnsupportedError
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import WIDTH
from hintfarm_pipelines.rewrites.fast_paths.spirv.schedule import THREADS, Schedule
from hintfarm_pipelines.rewrites.fast_paths.spirv.tiles import build_tile, vector_run

_NONE = Axis.cut(())
# The side of a tile: 64 sums and 16 operands leave a thread about 100 registers.
_TILE = 8
# Threads side by side: with a vector each they fill a 128-byte cache line.
_BAND = 8
# With fewer results than this, full tiles would give less than 2,048 threads.
_FEW_RESULTS = int(os.environ.get("FEW", 2048 * _TILE * _TILE))
# A team has 8 lanes for a row of unknown length, and the whole workgroup from this length on.
_LONG_ROW = 2048


def tile_paths(nest: Nest) -> list[Path]:
    if any(each.loops not in (set(nest.loops), set(nest.outer)) for each in nest.writes):
        raise UnsupportedError("results of different shapes")
    if not nest.reductions:
        return [_elementwise(nest)]
    found = roles(nest)
    return _contraction(nest, found) if found.rows else _reduction(nest, found.columns)


def _path(nest: Nest, name: str, schedule: Schedule, condition: Below | None = None) -> Path:
    return Path(name, schedule.pieces, partial(build_tile, nest, schedule), condition)


def _elementwise(nest: Nest) -> Path:
    """Give a thread four elements, or a block of 4x4 where a read runs across the store."""
    loops = nest.loops
    across = [
        each
        for each in loops[:-1]
        if any(each.is_contiguous_in(at) and loops[-1].moves(at) for _, at in nest.reads)
    ]
    if not across:
        return _path(nest, "elementwise", Schedule(_across_threads(nest, loops, WIDTH), _NONE, _NONE))
    columns, rows = (_across_threads(nest, [each], WIDTH) for each in (loops[-1], across[-1]))
    batch = Axis.cut([each for each in loops[:-1] if each != across[-1]])
    return _path(nest, "transpose", Schedule(columns, rows, batch, _band(columns)))


def _contraction(nest: Nest, found: Roles) -> list[Path]:
    rows, columns = _size(found.rows), _size(found.columns)
    paths = [
        _path(nest, "one row", _vector(nest, found.columns), Below(rows, 2, "rows")),
        _path(nest, "one column", _vector(nest, found.rows), Below(columns, 2, "columns")),
    ]
    # Columns that are loaded one by one cost more registers for their addresses.
    width = (
        _TILE if found.columns[-1].size.is_multiple_of(WIDTH) or found.columns[-1].size.constant else WIDTH
    )
    across = _across_threads(nest, found.columns, width)
    tiles = Schedule(across, Axis.cut(found.rows, _TILE, _TILE), Axis.cut(found.batch), _band(across))
    if (lanes := _lanes(nest, 4, 64)) > 1:
        few = tiles._replace(
            columns=_across_threads(nest, found.columns, int(os.environ.get("W", WIDTH))),
            lanes=lanes,
            lanes_are_adjacent=False,
        )
        paths.append(_path(nest, "split tiles", few, Below(_size(nest.outer), _FEW_RESULTS, "results")))
    return [*paths, _path(nest, "tiles", tiles)]


def _reduction(nest: Nest, columns: tuple[Loop, ...]) -> list[Path]:
    """Serve a matvec, whose columns share the vector, or a reduction that shares nothing."""
    schedule = _vector(nest, columns)
    length = _length(nest)
    if length.constant is not None or schedule.lanes == 1 or not schedule.lanes_are_adjacent:
        return [_path(nest, "reduction", schedule)]
    return [
        _path(
            nest,
            "short rows",
            schedule._replace(lanes=min(schedule.lanes, _BAND)),
            Below(length, _LONG_ROW, "steps"),
        ),
        _path(nest, "long rows", schedule._replace(lanes=THREADS)),
    ]


def _vector(nest: Nest, columns: Sequence[Loop]) -> Schedule:
    """Lay the threads along whichever of the columns and the reduction is contiguous in the largest operand."""
    steps = [each.loops[-1] for each in nest.reductions if each.loops]
    large = [at for _, at in nest.reduced_reads if not columns or columns[-1].moves(at)]
    is_along_steps = any(step.is_contiguous_in(at) for step in steps for at in large)
    lanes = _lanes(nest, THREADS, 0) if is_along_steps else _lanes(nest, _BAND, 16)
    if not columns and not (is_along_steps and lanes > 1):
        columns = nest.outer
    batch = Axis.cut([each for each in nest.outer if each not in columns])
    return Schedule(_across_threads(nest, columns, WIDTH), _NONE, batch, 1, lanes, is_along_steps)


def _lanes(nest: Nest, most: int, least_steps: int) -> int:
    """Return how many threads share a reduction. Each has at least as many steps as shares to add up."""
    if not all(combiners(each.operation) and each.loops for each in nest.reductions):
        return 1
    length, lanes = _length(nest), 1
    if least_steps and length.constant is None:
        return 1 if length.most < most * least_steps else most
    while lanes < most and length.most >= 2 * lanes * max(2 * lanes, least_steps, 16):
        lanes *= 2
    return lanes


def _across_threads(nest: Nest, loops: Sequence[Loop], tile: int) -> Axis:
    return Axis.cut(loops, min(vector_run(loops, nest.accesses), max(tile, WIDTH)), tile)


def _band(columns: Axis) -> int:
    return min(_BAND, columns.tiles.most)


def _size(loops: Sequence[Loop]) -> Index:
    return product(each.size for each in loops)


def _length(nest: Nest) -> Index:
    return max((_size(each.loops) for each in nest.reductions), key=lambda size: size.most)
