"""Loads and stores neighbouring elements of a binding at once. AMD GPUs need no alignment for that.

Invariant: an access touches only elements that were asked for.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from iree.compiler import ir
from iree.compiler.dialects import memref, vector

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.rewrites.fast_paths.codegen import buffers
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import ZERO, Index, product
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import Buffer
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalar, Scalars, lanes, pack

# The widest access that one thread can make.
ACCESS_BYTES = 16


def bytes_of(element: ir.Type) -> int:
    return max(int(element.width) // 8, 1)


def widest(element: ir.Type) -> int:
    """Return how many elements one access can take."""
    return ACCESS_BYTES // bytes_of(element)


class Bindings:
    def load(self, builder: Builder, buffer: Buffer, addresses: Sequence[Index]) -> Scalars:
        if buffer.element.width < 8:
            return buffers.load(builder, buffer, addresses)
        addresses = [rejoined(each) for each in addresses]
        missing = [each for each in addresses if builder.recall((buffer, each)) is None]
        for run in _runs(missing, widest(buffer.element)):
            value = read(builder, _view(builder, buffer), run[0], len(run))
            for address, scalar in zip(run, lanes(value), strict=True):
                builder.remember((buffer, address), scalar)
        return [builder.recall((buffer, each)) for each in addresses]

    def store(self, builder: Builder, buffer: Buffer, values: Mapping[Index, Scalar]) -> None:
        values = {rejoined(address): scalar for address, scalar in values.items()}
        for run in _runs(values, widest(buffer.element)):
            write(builder, _view(builder, buffer), run[0], pack(builder, [values[each] for each in run]))


def rejoined(address: Index) -> Index:
    """Turn `x // d * d + x % d` back into `x`, so that loops which memory keeps together need no division."""
    for monomial, factor in address.terms.items():
        for place, atom in enumerate(monomial):
            if atom.operation == "arith.remui":
                dividend, divisor = atom.operands
                scale = Index({monomial[:place] + monomial[place + 1 :]: factor})
                parts = scale * (dividend // divisor * divisor + Index({(atom,): 1}))
                if parts.terms.items() <= address.terms.items():
                    return rejoined(address - parts + scale * dividend)
    return address


def read(
    builder: Builder, memory: ir.Value, address: Index, count: int, alignment: int | None = None
) -> ir.Value:
    """Read a vector from a flat memref, or a scalar if the count is 1."""
    place = [builder.value(address)]
    if count == 1:
        return memref.load(memory, place, ip=builder.here)
    type_ = ir.VectorType.get([count], memory.type.element_type)
    return vector.load(type_, memory, place, alignment=alignment, ip=builder.here)


def write(
    builder: Builder, memory: ir.Value, address: Index, value: ir.Value, alignment: int | None = None
) -> None:
    place = [builder.value(address)]
    if isinstance(value.type, ir.VectorType):
        vector.store(value, memory, place, alignment=alignment, ip=builder.here)
    else:
        memref.store(value, memory, place, ip=builder.here)


def _runs(addresses: Iterable[Index], most: int) -> Iterator[list[Index]]:
    """Group addresses into runs of neighbours, each a power of two long."""
    left = dict.fromkeys(addresses)
    while left:
        first = next(iter(left))
        count = next(each for each in range(1, most + 1) if each == most or first + each not in left)
        run = [first + each for each in range(1 << count.bit_length() - 1)]
        for each in run:
            del left[each]
        yield run


def _view(builder: Builder, buffer: Buffer) -> ir.Value:
    def make() -> ir.Value:
        length = builder.value(product(buffer.shape))
        return dispatches.flat_subspan(buffer.subspan, buffer.element, length, buffer.byte_offset != ZERO)

    return builder.once((buffer, "elements"), make, depth=0)
