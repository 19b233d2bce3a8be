"""Finds an index that may not survive SPIR-V's 32 bits.

Sums and products are right modulo 2^32, which is all that an address inside a buffer needs. Harm comes from a
buffer too large to address, or where the lost bits decide a result: a division, a comparison, a widening.
"""

from collections.abc import Iterator, Sequence
from math import prod

from iree.compiler import ir

from hintfarm_core.ranges import Interval
from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.analysis.terms import Term, unknown
from hintfarm_pipelines.hints.arguments import Arguments
from hintfarm_pipelines.iree.attributes import static_sizes
from hintfarm_pipelines.iree.executable import SUBSPAN
from hintfarm_pipelines.iree.operations import Index, bits, dynamic_sizes, is_index, is_integer, producer

_DIVIDING = ("div", "ceildiv", "rem", "shr", "min", "max")
_EXACT = (
    *(f"arith.{name}{sign}i" for name in _DIVIDING for sign in "su"),
    *("arith.floordivsi", "arith.cmpi", "arith.index_cast", "arith.index_castui"),
)
# The numbers of cmpi's signed predicates.
_SIGNED_PREDICATES = range(2, 6)
# IREE's bound on a dimension of which it knows nothing.
_UNHINTED = 2**53 - 1
# What such a dimension is taken for: a Vulkan buffer has at most 2^32 bytes. Else every dynamic kernel warns.
_LIKELY = Interval(0, 2**30)


def wide_index(operations: Index, arguments: Arguments, workgroup_size: Sequence[int]) -> str | None:
    """Describe the first such index in a kernel that is still made of whole tensors."""
    found = next(_wide_buffers(operations, arguments), None)
    if found is None and (exact := list(_exact_operands(operations))):
        analysis = _TensorAnalysis(operations, arguments, workgroup_size)
        found = next(_wide_operands(exact, analysis), None)
    return found


class _TensorAnalysis(Analysis):
    """Also knows `linalg.index`, which lowering removes."""

    def __init__(self, operations: Index, arguments: Arguments, workgroup_size: Sequence[int]) -> None:
        promises = dict(arguments.promises)
        for dimension in arguments.workload.values():
            values = arguments.values(dimension.constants)
            if values.max >= _UNHINTED // 2:
                promises[dimension.constants] = values & _LIKELY or values
        super().__init__(Arguments(promises), workgroup_size, None, 64)
        sizes = [self.signed(size).range.max for each in operations[SUBSPAN] for size in dynamic_sizes(each)]
        self._longest = min(max(sizes, default=_LIKELY.max), _LIKELY.max)

    def _evaluate(self, value: ir.Value) -> Term | None:
        index = producer(value, "linalg.index")
        if index is None:
            return super()._evaluate(value)
        loops = index.parent
        dimension = ir.AffineDimExpr.get(index.attributes["dim"].value)
        maps = loops.attributes["indexing_maps"] if "indexing_maps" in loops.attributes else ()  # noqa: SIM401
        sizes = [
            operand.type.shape[place]
            for operand, mapping in zip(loops.operands, maps, strict=False)
            for place, result in enumerate(mapping.value.results)
            if result == dimension and operand.type.is_static_dim(place)
        ]
        return unknown(Interval(0, max(min(sizes, default=self._longest) - 1, 0)))


def _wide_buffers(operations: Index, arguments: Arguments) -> Iterator[str]:
    analysis = Analysis(arguments, (1, 1, 1), None, 64)
    for subspan in operations[SUBSPAN]:
        dynamic = [analysis.signed(size).range.max for size in dynamic_sizes(subspan)]
        elements = prod(static_sizes(subspan)) * prod(dynamic)
        if elements >= 2**31 and all(size < _UNHINTED // 2 for size in dynamic):
            yield f"binding {subspan.attributes['binding'].value} may hold {elements:,} elements"


def _exact_operands(operations: Index) -> Iterator[tuple[ir.Operation, ir.Value]]:
    for name in _EXACT:
        for operation in operations[name]:
            result = operation.result
            if not name.startswith("arith.index_cast") or (is_integer(result) and bits(result) > 32):
                yield from ((operation, operand) for operand in operation.operands if is_index(operand))


def _wide_operands(operands: list[tuple[ir.Operation, ir.Value]], analysis: Analysis) -> Iterator[str]:
    for operation, operand in operands:
        if operation.name == "arith.cmpi":
            signed = operation.attributes["predicate"].value in _SIGNED_PREDICATES
        else:
            signed = not operation.name.endswith("ui")
        values = analysis.term(operand).range
        if not values.within(Interval.signed(32)) and (signed or not values.within(Interval.unsigned(32))):
            reach = values.max if values.max >= -values.min - 1 else values.min
            yield f"an operand of {operation.name} may reach {reach:,}"
