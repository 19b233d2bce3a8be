"""Rewrite a kernel's loops so that IREE's lowering to SPIR-V sees only what it is known to get right.

Invariant: every operation keeps its meaning. One that cannot be rewritten fails the compile by name.
"""

from collections.abc import Callable, Iterator
from functools import cache

from iree.compiler import ir

from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_COMPILE
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints.arguments import pair_of
from hintfarm_pipelines.iree.attributes import reduction_kind
from hintfarm_pipelines.iree.locations import at_line
from hintfarm_pipelines.iree.operations import producer
from hintfarm_pipelines.rewrites.narrow_types import constants, control_flow, elementwise, reductions, vectors
from hintfarm_pipelines.rewrites.narrow_types.allowed import ALLOWED
from hintfarm_pipelines.rewrites.narrow_types.buffers import Buffers
from hintfarm_pipelines.rewrites.narrow_types.support import TypeSupport, UnsupportedError, can_carry
from hintfarm_pipelines.rewrites.narrow_types.values import Values, element_type
from hintfarm_pipelines.rewrites.scalars import constants_in

RULES: dict[str, Callable[[ir.Operation, Values], None]] = {
    **dict.fromkeys(elementwise.OPERATIONS, elementwise.rewrite),
    **dict.fromkeys(vectors.MOVES, vectors.move),
    **dict.fromkeys(("arith.constant", "ub.poison"), constants.rewrite),
    "vector.bitcast": vectors.bitcast,
    "vector.reduction": reductions.reduce_vector,
    "gpu.subgroup_reduce": reductions.reduce_subgroup,
    "gpu.shuffle": reductions.shuffle,
    "util.assume.int": control_flow.drop_assumptions,
}
_ELEMENTWISE = frozenset(elementwise.OPERATIONS)
_BUFFERS = ir.MemRefType | ir.RankedTensorType


def find_illegal(function: ir.Operation, support: TypeSupport) -> list[ir.Operation]:
    """List the operations to rewrite, each after those that it depends on."""
    found: list[ir.Operation] = []
    is_missing = cache(lambda type_: _is_missing(type_, support))
    name_of = cache(lambda type_: str(element_type(type_)))

    def visit(operation: ir.Operation) -> ir.WalkResult:
        types = _types(operation)
        if any(map(is_missing, types)) or not _is_allowed(operation, map(name_of, types)):
            found.append(operation)
        return ir.WalkResult.ADVANCE

    function.walk(visit, ir.WalkOrder.PRE_ORDER)
    found = [each for each in found if not _reads_push_constants(each)]
    return found if any(not _only_feeds_index(each) for each in found) else []


def legalize(
    function: ir.Operation, support: TypeSupport, multiple_of: Callable[[ir.Value], int]
) -> set[int]:
    """Rewrite a function. Give the bindings whose length must be padded to whole 32-bit words."""
    illegal, values = find_illegal(function, support), Values(support)
    buffers, arguments = Buffers(values, multiple_of), []
    with constants_in(function.regions[0].blocks[0]):
        for operation in illegal:
            with ir.InsertionPoint(operation), operation.location:
                try:
                    arguments += _rewrite(operation, values, buffers)
                except UnsupportedError as error:
                    raise _refusal(operation, support, str(error)) from error
    for operation in reversed(illegal):
        # What is still in use joins push constants.
        if not any(True for result in operation.results for _ in result.uses):
            operation.erase()
    for argument in arguments:
        argument.owner.erase_argument(argument.arg_number)
    return buffers.padded_bindings


def _rewrite(operation: ir.Operation, values: Values, buffers: Buffers) -> list[ir.BlockArgument]:
    name, types = operation.name, _types(operation)
    if not all(can_carry(each) for each in map(element_type, types) if values.support.lacks(each)):
        raise UnsupportedError
    if name in control_flow.OPERATIONS:
        return control_flow.rewrite(operation, values)
    if any(isinstance(each, _BUFFERS) for each in types):
        if name not in buffers.rules:
            raise UnsupportedError
        buffers.rules[name](operation)
    elif name in RULES:
        RULES[name](operation, values)
    else:
        raise UnsupportedError
    return []


def _types(operation: ir.Operation) -> list[ir.Type]:
    return [*(each.type for each in operation.operands), *operation.results.types]


def _is_missing(type_: ir.Type, support: TypeSupport) -> bool:
    element = element_type(type_)
    return support.lacks_buffers_of(element) if isinstance(type_, _BUFFERS) else support.lacks(element)


def _is_allowed(operation: ir.Operation, types: Iterator[str]) -> bool:
    """Judge an operation on types that the target has. IREE only moves them, or counts with an index."""
    name = operation.name
    if name in ("vector.reduction", "gpu.subgroup_reduce"):
        kind, type_ = reduction_kind(operation), next(types)
        return type_ not in ALLOWED or (type_ != "i1" and kind not in ("minimumf", "maximumf"))
    if name not in _ELEMENTWISE:
        return True
    judged = [next(types)] if name in elementwise.PREDICATES else list(types)
    return judged[0] == "f64" or all(name in ALLOWED[each] for each in judged if each in ALLOWED)


def _reads_push_constants(operation: ir.Operation) -> bool:
    """Recognise the cast that makes an index of two push constants, which nearly every dynamic kernel has."""
    if operation.name not in ("arith.index_cast", "arith.index_castui"):
        return False
    joined = producer(operation.operands[0], "arith.ori")
    return joined is not None and pair_of(joined) is not None


def _only_feeds_index(operation: ir.Operation) -> bool:
    if operation.name not in ("arith.constant", "arith.extui", "arith.shli", "arith.ori"):
        return _reads_push_constants(operation)
    return str(operation.result.type) == "i64" and all(
        _only_feeds_index(use.owner.operation) for use in operation.result.uses
    )


def _refusal(operation: ir.Operation, support: TypeSupport, remedy: str) -> StepError:
    types = _types(operation)
    type_ = next((each for each in types if _is_missing(each, support)), types[0])
    return StepError(
        FAILURE_KIND_COMPILE,
        f"{at_line(operation)}{operation.name} of {element_type(type_)} cannot be computed exactly "
        f"on this target: {remedy or 'use another type, or name a GPU that has this one'}",
    )
