"""Chooses the paths of a nest, and the tile and the teams of each."""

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
# The rows of a tile. With four columns, 64 sums and their operands leave a thread about 100 registers.
_FEW_ROWS, _MANY_ROWS = 8, 16
# From this many rows on, the higher tile wastes little at the edge.
_ENOUGH_ROWS = 64
# Threads side by side: with a vector each they fill a 128-byte cache line.
_BAND = 8
# With fewer results than this, whole tiles would give a discrete GPU less than 4,096 threads.
_FEW_RESULTS = 4096 * _FEW_ROWS * WIDTH
# A team has 8 lanes for a row of unknown length, and the whole workgroup from this length on.
_LONG_ROW = 2048


def tile_paths(nest: Nest, is_discrete: bool) -> list[Path]:
    """A discrete GPU needs thousands of threads, so there a small product is also split along its sum."""
    if any(each.loops not in (set(nest.loops), set(nest.outer)) for each in nest.writes):
        raise UnsupportedError("results of different shapes")
    if not nest.reductions:
        return [_elementwise(nest)]
    found = roles(nest)
    return (
        _contraction(nest, found, is_discrete) if found.rows else _reduction(nest, found.columns, is_discrete)
    )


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


def _contraction(nest: Nest, found: Roles, is_discrete: bool) -> list[Path]:
    rows, columns = _size(found.rows), _size(found.columns)
    paths = [
        _path(nest, "one row", _vector(nest, found.columns, is_discrete), Below(rows, 2, "rows")),
        _path(nest, "one column", _vector(nest, found.rows, is_discrete), Below(columns, 2, "columns")),
    ]
    low, high = (_tiles(nest, found, height) for height in (_FEW_ROWS, _MANY_ROWS))
    if is_discrete and (lanes := _lanes(nest, _BAND, 32)) > 1:
        across = _across_threads(nest, found.columns, WIDTH)
        split = low._replace(columns=across, band=_band(across), lanes=lanes, lanes_are_adjacent=False)
        paths.append(
            _path(
                nest,
                f"{_name(split)}, with the sum split {lanes} ways",
                split,
                Below(_size(nest.outer), _FEW_RESULTS, "results"),
            )
        )
    else:
        paths.append(_path(nest, _name(low), low, Below(rows, _ENOUGH_ROWS, "rows")))
    return [*paths, _path(nest, _name(high), high)]


def _tiles(nest: Nest, found: Roles, height: int) -> Schedule:
    """Give a workgroup a few rows and its threads their own columns, if there are columns enough for that."""
    count = _size(found.columns)
    across = _across_threads(nest, found.columns, WIDTH)
    if count.most >= THREADS // 2 and (count.constant is None or count.most < THREADS * WIDTH):
        across = Axis.cut(found.columns, 1, min(-(-count.most // THREADS), WIDTH if count.constant else 2))
    band = THREADS if count.most >= THREADS // 2 else across.tiles.most
    rows = Axis.cut(found.rows, height, height)._replace(is_compact=not nest.inner)
    return Schedule(across, rows, Axis.cut(found.batch), band)


def _name(schedule: Schedule) -> str:
    return f"{schedule.rows.width}x{schedule.columns.width} tiles"


def _reduction(nest: Nest, columns: tuple[Loop, ...], is_discrete: bool) -> list[Path]:
    """Serve a matvec, whose columns share the vector, or a reduction that shares nothing."""
    schedule = _vector(nest, columns, is_discrete)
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


def _vector(nest: Nest, columns: Sequence[Loop], is_discrete: bool) -> Schedule:
    """Lay the threads along the columns or the reduction, whichever the largest operand has contiguous."""
    steps = [each.loops[-1] for each in nest.reductions if each.loops]
    large = [at for _, at in nest.reduced_reads if not columns or columns[-1].moves(at)]
    is_along_steps = any(step.is_contiguous_in(at) for step in steps for at in large)
    is_filled = not is_discrete and _size(columns or nest.outer).least >= THREADS * WIDTH
    lanes = _lanes(nest, THREADS, 0) if is_along_steps else 1 if is_filled else _lanes(nest, _BAND, 16)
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
