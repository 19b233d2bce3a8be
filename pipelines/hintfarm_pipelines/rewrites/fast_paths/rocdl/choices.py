"""Chooses the paths of a nest for an AMD GPU, and the tiles or teams of each.

All the paths of a kernel share its registers and its workgroup memory, so each kind has one budget.
"""

from functools import partial

from hintfarm_pipelines.iree.matrix_instructions import SIDE
from hintfarm_pipelines.rewrites.fast_paths.codegen.combiners import combiners
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Index, minimum, product
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest
from hintfarm_pipelines.rewrites.fast_paths.codegen.paths import Below, Path
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import UnsupportedError
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import WIDTH
from hintfarm_pipelines.rewrites.fast_paths.rocdl.attention import Heads, Layout, build_attention
from hintfarm_pipelines.rewrites.fast_paths.rocdl.blocks import Block
from hintfarm_pipelines.rewrites.fast_paths.rocdl.contraction import Contraction, Tiling, build_contraction
from hintfarm_pipelines.rewrites.fast_paths.rocdl.memory import bytes_of, rejoined, widest
from hintfarm_pipelines.rewrites.fast_paths.rocdl.multipliers import LEAST_DEPTH_BYTES, Multiplier
from hintfarm_pipelines.rewrites.fast_paths.rocdl.reductions import Teams, build_reductions
from hintfarm_pipelines.rewrites.fast_paths.rocdl.windows import Span
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Workgroup

# What a contraction stages at each step: three workgroups then fit a compute unit's 64 KiB.
_STAGED_BYTES = 16 * 1024
# The tiles of an attention: two workgroups fit.
_ATTENTION_BYTES = 32 * 1024
# A block is used from this many whole ones on. With fewer, smaller blocks keep more compute units busy.
_ENOUGH_BLOCKS = {64: 12, 128: 128}
_LONGEST_FEATURES = 128
_SHORT_ROW, _LONG_ROW = 257, 4096


def contraction_paths(contraction: Contraction) -> list[Path]:
    multiplier, batch = contraction.multiplier, contraction.batch.size
    rows, columns = contraction.rows.rows.size, contraction.columns.rows.size
    tilings: dict[Tiling, Below | None] = {}
    # Sums of 64 bits take twice the registers.
    sides = [side for side in _ENOUGH_BLOCKS if side <= 64 or multiplier.total.width <= 32]
    for shape, side in zip(
        [(SIDE, 2 * SIDE), *((each, each) for each in sides)], [*sides, None], strict=True
    ):
        tiling, condition = _tiling(contraction, *shape), None
        if side:
            block, enough = _tiling(contraction, side, side).block, _ENOUGH_BLOCKS[side]
            filled = batch * _filled(rows, block.rows) * _filled(columns, block.columns)
            condition = Below(minimum(filled, enough), enough, f"blocks of {block.rows}x{block.columns}")
        tilings[tiling] = condition
    shared_bytes = max(each.shared_bytes for each in tilings)
    return [
        Path(
            _name("contraction", tiling.block),
            product(tiling.grid(contraction)),
            partial(build_contraction, contraction, tiling._replace(block=tiling.block.given(shared_bytes))),
            condition,
            multiplier.instruction is not None,
        )
        for tiling, condition in tilings.items()
    ]


def _filled(size: Index, extent: int) -> Index:
    """Count the windows of a size that are more than half full. One that cannot be smaller always counts."""
    return (size + (extent - 1 if extent == SIDE else extent // 2 - 1)) // extent


def _tiling(contraction: Contraction, rows: int, columns: int) -> Tiling:
    multiplier = contraction.multiplier
    rows, columns = _fitted(contraction.rows.rows, rows), _fitted(contraction.columns.rows, columns)
    block, size = Block.dealt(multiplier, rows, columns), bytes_of(multiplier.element)
    depth = 1 << (_STAGED_BYTES // ((rows + columns) * size)).bit_length() - 1
    least = max(LEAST_DEPTH_BYTES // size, multiplier.step * block.splits)
    return Tiling(block, max(_fitted(contraction.depth, depth), least))


def _fitted(span: Span, extent: int) -> int:
    """Halve an extent for as long as it covers the span."""
    return max(min(extent, 1 << (span.size.most - 1).bit_length()), SIDE)


def _name(what: str, block: Block) -> str:
    split = f", with the sum split {block.splits} ways" if block.splits > 1 else ""
    return f"{what} in {block.rows}x{block.columns} blocks{split}"


def attention_paths(heads: Heads, multiplier: Multiplier) -> list[Path]:
    subgroups = multiplier.group.subgroups
    longest = _LONGEST_FEATURES * 2 // bytes_of(multiplier.element)
    features = max(_fitted(heads.query.depth, longest), multiplier.step)
    columns = _fitted(heads.value.rows, longest)
    # A subgroup's share of the keys must be as deep as one instruction.
    share = max(SIDE, multiplier.step)
    few = Layout.of(Block(multiplier, SIDE, columns, 1, 1, subgroups), features, share * subgroups)
    block = Block(multiplier, SIDE * subgroups, columns, subgroups, 1, 1)
    many = Layout.of(block, features, 64)
    if many.shared_bytes > _ATTENTION_BYTES:
        many = Layout.of(block, features, 32)
    shared_bytes = max(few.shared_bytes, many.shared_bytes)
    return [
        Path(
            _name("attention", layout.block),
            product(layout.grid(heads)),
            partial(build_attention, heads, layout._replace(block=layout.block.given(shared_bytes))),
            condition,
            multiplier.instruction is not None,
        )
        for layout, condition in [(few, Below(heads.query.rows.size, SIDE + 1, "queries")), (many, None)]
    ]


def reduction_paths(nest: Nest, group: Workgroup) -> list[Path]:
    if any(each.loops not in (set(nest.loops), set(nest.outer)) for each in nest.writes):
        raise UnsupportedError("results of different shapes")
    spans = [Span(each.loops) for each in nest.reductions]
    length = max((each.size for each in spans), key=lambda size: size.most)
    addresses = [rejoined(each.address) for each in nest.reduced_reads]
    most = max(min((widest(buffer.element) for buffer, _ in nest.reduced_reads), default=WIDTH), WIDTH)
    run = max((span.run(address, most) for span in spans for address in addresses), default=1)
    is_along_steps = any(
        span.contiguous(address).size.most >= min(SIDE, span.size.most)
        for span in spans
        for address in addresses
    )
    choices: list[tuple[int, Below | None]]
    if not all(combiners(each.operation) for each in nest.reductions):
        choices = [(1, None)]
    elif not is_along_steps:
        # Neighbouring threads read neighbouring rows, unless the rows are too few to fill the GPU.
        rows = Below(Span(nest.outer).size, _LONG_ROW, "rows")
        choices = [(group.lanes, rows), (1, None)] if length.most >= _SHORT_ROW else [(1, None)]
    elif length.constant is not None:
        choices = [(_team(length.constant // run, group), None)]
    else:
        choices = [
            (SIDE, Below(length, _SHORT_ROW, "steps")),
            (group.lanes, Below(length, _LONG_ROW, "steps")),
            (group.threads, None),
        ]
    group = group._replace(shared_bytes=Teams(group, group.threads, run).shared_bytes)
    teams = [(Teams(group, threads, run), condition) for threads, condition in choices]
    return [
        Path(
            f"reduction with {each.threads} thread{'s' * (each.threads > 1)} for each row",
            Span(nest.outer).windows(each.rows),
            partial(build_reductions, nest, each),
            condition,
        )
        for each, condition in teams
    ]


def _team(runs: int, group: Workgroup) -> int:
    """Choose the threads for a static row: about three runs for each."""
    threads = 1 << max(runs // 2, 1).bit_length() - 1
    return group.threads if threads >= group.threads else min(threads, group.lanes)
