"""Computes elements of a dispatch's tensors, with every elementwise producer fused in.

The elements of a reduction are not computed here: whoever built its loop must `provide` them first.
"""

from collections.abc import Sequence
from functools import partial

from iree.compiler import ir
from iree.compiler.dialects import arith
from iree.compiler.dialects import tensor as tensor_dialect

from hintfarm_pipelines.iree.operations import element_of
from hintfarm_pipelines.rewrites.fast_paths.codegen import vectors
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Point, linearize
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import (
    EXTRACT,
    LOOP_INDICES,
    Body,
    Buffer,
    Constant,
    Operand,
    Result,
    Structured,
    Tensor,
    View,
)
from hintfarm_pipelines.rewrites.fast_paths.codegen.vectors import Scalars


def elements(builder: Builder, tensor: Tensor, points: Sequence[Point]) -> Scalars:
    distinct = list(dict.fromkeys(points))
    found = dict(zip(distinct, _distinct_elements(builder, tensor, distinct), strict=True))
    return [found[each] for each in points]


def operand_elements(builder: Builder, operand: Operand, iterations: Sequence[Point]) -> Scalars:
    """Compute an operand at some iterations. An iteration has a value for each of the operation's loops."""
    return elements(builder, operand.tensor, [operand.at(each) for each in iterations])


def provide(
    builder: Builder, operation: Structured, iterations: Sequence[Point], results: Sequence[Scalars]
) -> None:
    """Say what an operation's results are at some iterations, for the rest of the open block."""
    for number, (output, scalars) in enumerate(zip(operation.outputs, results, strict=True)):
        for iteration, scalar in zip(iterations, scalars, strict=True):
            builder.remember((operation, number, output.at(iteration)), scalar)


def step(
    builder: Builder, operation: Structured, iterations: Sequence[Point], carried: Sequence[Scalars] = ()
) -> list[Scalars]:
    """Run an operation's body once at each iteration, on its initial values or on the carried ones."""
    body = operation.body
    operands = operation.inputs if carried else [*operation.inputs, *operation.outputs]
    values = {
        argument: operand_elements(builder, operand, iterations)
        for operand, argument in zip(operands, body.arguments, strict=False)
        if body.uses(argument)
    }
    values.update(zip(body.arguments[len(operands) :], carried, strict=False))
    return run(builder, body, values, iterations)


def run(
    builder: Builder, body: Body, arguments: dict[ir.Value, Scalars], iterations: Sequence[Point]
) -> list[Scalars]:
    values = dict(arguments)

    def scalars(value: ir.Value) -> Scalars:
        return values.get(value) or [value] * len(iterations)

    for operation in body.operations:
        operands = [scalars(each) for each in operation.operands]
        if operation.name in LOOP_INDICES:
            loop = operation.attributes["dim"].value
            results = [[builder.value(each[loop]) for each in iterations]]
        elif operation.name == EXTRACT:
            points = [
                tuple(builder.index(each[place]) for each in operands[1:]) for place in range(len(iterations))
            ]
            results = [elements(builder, body.gathered[operation.operands[0]], points)]
        elif operands:
            types = [element_of(each) for each in operation.results]
            results = vectors.apply(builder, partial(_copy, builder, operation), operands, types)
        else:
            results = [[each] * len(iterations) for each in operation.clone(ip=builder.here).results]
        values.update(zip(operation.results, results, strict=True))
    return [scalars(each) for each in body.results]


def _distinct_elements(builder: Builder, tensor: Tensor, points: list[Point]) -> Scalars:
    if isinstance(tensor, View):
        return elements(builder, tensor.source, [tensor.locate(each) for each in points])
    if isinstance(tensor, Buffer):
        return builder.memory.load(builder, tensor, [linearize(each, tensor.shape) for each in points])
    if isinstance(tensor, Constant):
        return [builder.once((tensor, each), partial(_constant, builder, tensor, each)) for each in points]
    if not isinstance(tensor, Result):
        # Any value will do for an undefined one.
        return [
            builder.constant(tensor.element, 0.0 if isinstance(tensor.element, ir.FloatType) else 0)
        ] * len(points)
    operation = tensor.operation
    if missing := [each for each in points if builder.recall((operation, tensor.number, each)) is None]:
        if operation.reduced:
            raise LookupError("an element of a reduction is needed before it is provided")
        iterations = [tuple(loops[each] for each in sorted(loops)) for loops in map(tensor.loops_at, missing)]
        provide(builder, operation, iterations, step(builder, operation, iterations))
    return [builder.recall((operation, tensor.number, each)) for each in points]


def _constant(builder: Builder, tensor: Constant, point: Point) -> ir.Value:
    attribute = tensor.value.owner.attributes["value"]
    if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
        return arith.constant(tensor.element, attribute.get_splat_value())
    return tensor_dialect.extract(tensor.value, [builder.value(each) for each in point])


def _copy(
    builder: Builder, original: ir.Operation, operands: Sequence[ir.Value], types: Sequence[ir.Type]
) -> list[ir.Value]:
    copy = original.clone(ip=builder.here)
    for place, value in enumerate(operands):
        copy.operands[place] = value
    for result, type_ in zip(copy.results, types, strict=True):
        result.set_type(type_)
    return list(copy.results)
