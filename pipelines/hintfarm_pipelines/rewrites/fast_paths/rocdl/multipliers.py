"""Multiplies two tiles in shared memory, with matrix instructions or, where a type has none, with FMAs.

The sums are cut into fragments of 16x16. Of each fragment, lane `l` holds row `l % 16` and a run of
neighbouring columns, the same with either kind of instruction and on every chip.
"""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import vector

from hintfarm_pipelines.iree.matrix_instructions import SIDE, MatrixInstruction, matrix_instructions
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ZERO, Index
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import lanes, pack
from hintfarm_pipelines.rewrites.fast_paths.rocdl.memory import bytes_of, widest
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Tile, Workgroup

# No instruction may be deeper than the shallowest tile.
LEAST_DEPTH_BYTES = 64
_FMA_STEP = 4


class Strip(NamedTuple):
    """The part of a tile that a subgroup multiplies."""

    tile: Tile
    # The first row of each fragment.
    rows: Sequence[Index]
    first_column: Index = ZERO


class Multiplier(NamedTuple):
    group: Workgroup
    # The types of the tiles and of the sums.
    element: ir.Type
    total: ir.Type
    instruction: MatrixInstruction | None = None

    @staticmethod
    def on_matrix_cores(group: Workgroup, target: ir.Attribute, element: ir.Type) -> "Multiplier | None":
        """Choose the deepest instruction that sums an element type in at least 32 bits."""
        for each in matrix_instructions(target, element):
            total = each.sums.element_type
            if total.width >= 32 and each.depth * bytes_of(element) <= LEAST_DEPTH_BYTES:
                return Multiplier(group, element, total, each)
        return None

    @property
    def step(self) -> int:
        """The depth of a product must be a multiple of this."""
        return self.instruction.depth if self.instruction else _FMA_STEP

    @property
    def run(self) -> int:
        """The number of sums of one fragment that a lane holds."""
        return SIDE * SIDE // self.group.lanes

    def place(self, builder: Builder) -> tuple[Index, Index]:
        """Return the row and the first column of a fragment that this lane holds."""
        lane = self.group.lane(builder)
        return lane % SIDE, lane // SIDE * self.run

    def zeros(self, builder: Builder, fragments: int) -> list[ir.Value]:
        zero = builder.constant(self.total, 0.0 if isinstance(self.total, ir.FloatType) else 0)
        return [pack(builder, [zero] * self.run)] * fragments

    def multiply(
        self, builder: Builder, rows: Strip, columns: Strip, depth: int, sums: Sequence[ir.Value]
    ) -> list[ir.Value]:
        """Add `rows @ transpose(columns)` to fragments, which are in row-major order."""
        if self.instruction is None:
            return builder.loop(
                ZERO + depth,
                lambda k, carried: self._fmas(builder, rows, columns, k, carried),
                sums,
                step=self.step,
            )
        # One read serves several instructions. That reorders k, but in the same way for both operands.
        each = self.instruction.operand.shape[0]
        calls = gcd(depth // self.step, max(widest(self.element) // each, 1))
        for k in range(0, depth, calls * self.step):
            sums = self._calls(builder, self.instruction, rows, columns, k, calls, sums)
        return list(sums)

    def _calls(
        self,
        builder: Builder,
        instruction: MatrixInstruction,
        rows: Strip,
        columns: Strip,
        k: int,
        calls: int,
        sums: Sequence[ir.Value],
    ) -> Sequence[ir.Value]:
        lane, each = self.group.lane(builder), instruction.operand.shape[0]
        first = lane // SIDE % (instruction.depth // each) * each * calls + k

        def read(strip: Strip, row: Index) -> list[list[ir.Value]]:
            """Return each call's operand for each fragment."""
            place = strip.first_column + first
            values = [
                strip.tile.read(builder, self.group, start + row, place, each * calls) for start in strip.rows
            ]
            return [[_part(builder, value, call * each, each) for value in values] for call in range(calls)]

        # The columns are dealt to the lanes so that the sums that a lane gets back are neighbours.
        adjacent, holders = instruction.adjacent_rows, SIDE // self.run
        turn = lane % SIDE // adjacent
        column = turn % holders * self.run + turn // holders * adjacent + lane % adjacent
        column = lane % SIDE if adjacent == self.run else column
        for row_parts, column_parts in zip(read(rows, lane % SIDE), read(columns, column), strict=True):
            pairs = [(left, right) for right in row_parts for left in column_parts]
            with builder.here:
                sums = [instruction.call(*pair, total) for pair, total in zip(pairs, sums, strict=True)]
        return sums

    def _fmas(
        self, builder: Builder, rows: Strip, columns: Strip, k: Index, sums: list[ir.Value]
    ) -> list[ir.Value]:
        def read(strip: Strip, row: Index) -> ir.Value:
            return strip.tile.read(builder, self.group, row, strip.first_column + k, self.step)

        row, column = self.place(builder)
        lefts = [lanes(read(rows, start + row)) for start in rows.rows]
        sums = list(sums)
        for across, start in enumerate(columns.rows):
            right = [lanes(read(columns, start + column + each)) for each in range(self.run)]
            for down, left in enumerate(lefts):
                place = down * len(columns.rows) + across
                for step in range(self.step):
                    one, many = [left[step]] * self.run, [each[step] for each in right]
                    sums[place] = _fma(builder, pack(builder, one), pack(builder, many), sums[place])
        return sums


def _part(builder: Builder, value: ir.Value, start: int, count: int) -> ir.Value:
    type_ = ir.VectorType.get([count], getattr(value.type, "element_type", value.type))
    if not isinstance(value.type, ir.VectorType):
        return builder.create("vector.broadcast", type_, value)
    return vector.extract_strided_slice(type_, value, [start], [count], [1], ip=builder.here)


def _fma(builder: Builder, left: ir.Value, right: ir.Value, total: ir.Value) -> ir.Value:
    if isinstance(total.type.element_type, ir.FloatType):
        return builder.create("math.fma", total.type, left, right, total)
    return builder.create(
        "arith.addi", total.type, builder.create("arith.muli", total.type, left, right), total
    )
