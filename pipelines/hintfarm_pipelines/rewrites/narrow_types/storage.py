"""Read and write the bits of narrow or wide elements in an array of 32-bit words.

Invariant: a store changes no bit of any other element, even while another thread stores that one. The
elements lie as IREE's host code packs them: the first in the lowest bits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from iree.compiler import ir
from iree.compiler.dialects import arith, memref, tensor

from hintfarm_pipelines.rewrites.narrow_types.integers import resized
from hintfarm_pipelines.rewrites.narrow_types.pairs import Pair
from hintfarm_pipelines.rewrites.narrow_types.vectors import regrouped
from hintfarm_pipelines.rewrites.narrow_types.views import Size
from hintfarm_pipelines.rewrites.scalars import Integer, Word, emit, integer_type, word

WORD_BYTES = 4


def stored_width(element: ir.Type) -> int:
    """Give the bits that an element takes in memory, which is a power of two."""
    return 1 << (int(element.width) - 1).bit_length()


@dataclass
class Storage:
    """Positions count elements. A run of elements must lie within one word, or be one element."""

    # A memref or a constant tensor.
    words: ir.Value
    width: int
    first_word: Size = 0
    # Other threads can write to the same words.
    shared: bool = True
    # The same memory as integers of the elements' width, where the target has such buffers.
    units: ir.Value | None = None
    # Called for each access to a word that may reach past the last element.
    on_partial_word: Callable[[], None] = lambda: None

    @property
    def per_word(self) -> int:
        return max(32 // self.width, 1)

    def load(self, position: Word, count: int) -> list[Integer]:
        if self.width == Pair.bits:
            return [Pair(*(self._load_word(position * 2 + self.first_word + half) for half in (0, 1)))]
        if self.units is not None and count < self.per_word:
            loaded = (memref.load(self.units, self._unit(position + each)) for each in range(count))
            return [Word(emit("arith.extui", integer_type(32), each)) for each in loaded]
        address, shift = self._locate(position, count)
        run = self._load_word(address) >> shift
        return [resized(run >> each * self.width, 32, self.width) for each in range(count)]

    def store(self, position: Word, elements: Sequence[Integer]) -> None:
        count = len(elements)
        if self.width == Pair.bits:
            for half, part in enumerate(elements[0].parts):
                memref.store(part, self.words, [(position * 2 + self.first_word + half).value])
        elif self.units is not None and count < self.per_word:
            for place, each in enumerate(elements):
                unit = emit("arith.trunci", integer_type(self.width), each.low.value)
                memref.store(unit, self.units, self._unit(position + place))
        else:
            (run,) = regrouped(elements, self.width, count * self.width)
            self._store_run(*self._locate(position, count), run.low, count * self.width)

    def _store_run(self, address: Word, shift: Size, run: Word, bits: int) -> None:
        if bits == Word.bits:
            memref.store(run.value, self.words, [address.value])
            return
        placed, others = run << shift, word(2**bits - 1) << shift ^ -1
        if not self.shared:
            memref.store((self._load_word(address) & others | placed).value, self.words, [address.value])
            return
        # Only bits that must be 0 are cleared, so threads that store the same value never show another.
        memref.atomic_rmw(arith.AtomicRMWKind.andi, (others | placed).value, self.words, [address.value])
        memref.atomic_rmw(arith.AtomicRMWKind.ori, placed.value, self.words, [address.value])

    def _locate(self, position: Word, count: int) -> tuple[Word, Size]:
        """Give the address of a run's word, and the run's first bit in it."""
        address = (position >> self.per_word.bit_length() - 1) + self.first_word
        if count == self.per_word:
            return address, 0
        self.on_partial_word()
        place = Word(emit("arith.index_castui", integer_type(32), (position & self.per_word - 1).value))
        return address, place * self.width

    def _unit(self, position: Word) -> list[ir.Value]:
        return [(position + position.like(self.first_word) * self.per_word).value]

    def _load_word(self, address: Word) -> Word:
        load = memref.load if isinstance(self.words.type, ir.MemRefType) else tensor.extract
        return Word(load(self.words, [address.value]))
