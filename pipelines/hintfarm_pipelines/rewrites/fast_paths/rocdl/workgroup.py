"""Describes a workgroup, and what its threads do together: barriers, shuffles and tiles in shared memory."""

from collections.abc import Callable
from math import gcd
from typing import NamedTuple

from iree.compiler import ir
from iree.compiler.dialects import amdgpu, gpu, memref

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Index
from hintfarm_pipelines.rewrites.fast_paths.rocdl import memory
from hintfarm_pipelines.rewrites.fast_paths.rocdl.memory import ACCESS_BYTES, bytes_of

_SKEW_ROWS = 8


class Workgroup(NamedTuple):
    threads: int
    # The threads of one subgroup.
    lanes: int
    # The size of its shared memory, which all the paths of a kernel use in turn.
    shared_bytes: int = 0

    @property
    def subgroups(self) -> int:
        return self.threads // self.lanes

    def thread(self, builder: Builder) -> Index:
        return builder.thread(self.threads)

    def lane(self, builder: Builder) -> Index:
        return self.thread(builder) % self.lanes

    def subgroup(self, builder: Builder) -> Index:
        return self.thread(builder) // self.lanes

    def reduce(
        self,
        builder: Builder,
        value: ir.Value,
        combine: Callable[[ir.Value, ir.Value], ir.Value],
        lanes: int,
        stride: int = 1,
    ) -> ir.Value:
        """Combine the values of every `stride`-th lane in each run of `lanes` lanes. All get the result."""
        word = ir.IntegerType.get_signless(32)
        while stride < lanes:
            distance, width = builder.constant(word, stride), builder.constant(word, self.lanes)
            other = gpu.ShuffleOp(value, distance, width, gpu.ShuffleMode.XOR, ip=builder.here).shuffleResult
            value, stride = combine(value, other), stride * 2
        return value

    def shared(self, builder: Builder, element: ir.Type) -> ir.Value:
        """Return the whole shared memory as a flat memref of an element type."""
        memory = builder.workgroup_memory("tiles", ir.IntegerType.get_signless(8), self.shared_bytes)
        memory.owner.attributes["alignment"] = ir.IntegerAttr.get(
            ir.IntegerType.get_signless(64), ACCESS_BYTES
        )
        type_ = dispatches.workgroup_memref(element, self.shared_bytes // bytes_of(element))
        return builder.once(
            ("tiles", element), lambda: memref.view(type_, memory, builder.value(0), []), depth=0
        )


def barrier(builder: Builder) -> None:
    """Wait for the workgroup's accesses to shared memory. Loads from bindings stay in flight."""
    amdgpu.LDSBarrierOp(ip=builder.here)


class Tile(NamedTuple):
    """A matrix in shared memory, padded against bank conflicts.

    One access of padding ends each row, for lanes that read neighbouring rows. Another ends each eight rows,
    for lanes that write every second, fourth or eighth row as they transpose.
    """

    element: ir.Type
    rows: int
    columns: int
    # In bytes.
    start: int = 0

    @property
    def end(self) -> int:
        return (
            self.start
            + self.rows * self._pitch * bytes_of(self.element)
            + (self.rows - 1) // _SKEW_ROWS * ACCESS_BYTES
        )

    def read(self, builder: Builder, group: Workgroup, row: Index, column: Index, count: int) -> ir.Value:
        address = self._address(row, column)
        return memory.read(
            builder, group.shared(builder, self.element), address, count, self._alignment(address)
        )

    def write(self, builder: Builder, group: Workgroup, row: Index, column: Index, value: ir.Value) -> None:
        address = self._address(row, column)
        memory.write(builder, group.shared(builder, self.element), address, value, self._alignment(address))

    @property
    def _pitch(self) -> int:
        return self.columns + memory.widest(self.element)

    def _address(self, row: Index, column: Index) -> Index:
        # Rows that differ only in their constant then share their division.
        common = gcd((row - row.terms.get((), 0)).divisor, _SKEW_ROWS)
        skew = row // common // (_SKEW_ROWS // common) * memory.widest(self.element)
        return row * self._pitch + skew + column + self.start // bytes_of(self.element)

    def _alignment(self, address: Index) -> int:
        return gcd(address.divisor * bytes_of(self.element), ACCESS_BYTES)
