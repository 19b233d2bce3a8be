"""Holds the state of a batch of workgroups, so that one NumPy call serves all their waves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hintfarm_runtime.emulator.counts import Counts
from hintfarm_runtime.emulator.memory import Memory

Array = NDArray[Any]

# The hardware's numbers for the scalar registers that have names.
VCC, TTMP, M0, NULL, EXEC = 106, 108, 124, 125, 126
# Registers, LDS and scratch start with this, which is a NaN in every float type, so that a use shows.
POISON = 0xFFC0FFEE


class Waves:
    """An instruction reads and writes only the running waves. Values have the axes (wave, lane)."""

    def __init__(
        self,
        memory: Memory,
        counts: Counts,
        code_address: int,
        shape: tuple[int, int, int],
        registers: int,
        lds_bytes: int,
        scratch_bytes: int,
    ) -> None:
        """`shape` has the numbers of workgroups, of waves in each, and of lanes in each of those."""
        groups, self.per_group, self.lanes = shape
        self.count = groups * self.per_group
        self.memory, self.counts, self.code_address = memory, counts, code_address
        self.lds_bytes, self.scratch_bytes = lds_bytes, scratch_bytes
        self._vectors = np.full((registers, self.count, self.lanes), POISON, np.uint32)
        self._scalars = np.full((128, self.count, 1), POISON, np.uint32)
        self._scc = np.zeros((self.count, 1), bool)
        self.lds = _poisoned(groups * lds_bytes)
        self.scratch = _poisoned(self.count * self.lanes * scratch_bytes)
        self.select(np.arange(self.count))

    def select(self, numbers: Array) -> None:
        """Choose the running waves, in rising order."""
        self.numbers = numbers
        first, last = int(numbers[0]), int(numbers[-1])
        self._rows: slice | Array = slice(first, last + 1) if last - first + 1 == len(numbers) else numbers
        self._active: tuple[Array | None] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), self.lanes

    @property
    def active(self) -> Array | None:
        """The lanes that EXEC enables, or None if it enables all."""
        if self._active is None:
            mask = self.mask(EXEC)
            self._active = (None if mask.all() else mask,)
        return self._active[0]

    @property
    def enabled(self) -> Array:
        return np.ones(self.shape, bool) if self.active is None else self.active

    def vector(self, register: int) -> Array:
        return self._vectors[register, self._rows]

    def set_vector(self, register: int, words: Array, where: Array | None) -> None:
        if where is None:
            self._vectors[register, self._rows] = words
        elif isinstance(self._rows, slice):
            np.copyto(self._vectors[register, self._rows], words, where=where)
        else:
            self._vectors[register, self._rows] = np.where(where, words, self.vector(register))

    def scalar(self, register: int) -> Array:
        return self._scalars[register, self._rows]

    def set_scalar(self, register: int, words: Array | int) -> None:
        self._scalars[register, self._rows] = words
        if register >= EXEC:
            self._active = None

    @property
    def scc(self) -> Array:
        return self._scc[self._rows]

    @scc.setter
    def scc(self, bits: Array) -> None:
        self._scc[self._rows] = bits

    def mask(self, register: int) -> Array:
        """Read scalar registers that have a bit for each lane."""
        return unpack_mask(np.hstack([self.scalar(register + each) for each in range(self.lanes // 32)]))

    def set_mask(self, register: int, bits: Array) -> None:
        words = np.packbits(np.broadcast_to(bits, self.shape), axis=1, bitorder="little").view(np.uint32)
        for each in range(self.lanes // 32):
            self.set_scalar(register + each, words[:, each : each + 1])


# Runs one instruction.
Step = Callable[[Waves], None]


def unpack_mask(words: Array) -> Array:
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=1, bitorder="little").view(bool)


def _poisoned(size: int) -> Array:
    # The spare words let an inactive lane read at address 0 of an empty memory.
    return np.full(size // 4 + 8, POISON, np.uint32).view(np.uint8)
