"""Rewrite the operations that combine the elements of a vector, or exchange values within a subgroup."""

from functools import reduce

from iree.compiler import ir
from iree.compiler.dialects import gpu

from hintfarm_pipelines.iree.attributes import reduction_kind
from hintfarm_pipelines.rewrites.narrow_types import elementwise, floats
from hintfarm_pipelines.rewrites.narrow_types.integers import sign_extended, wrapped
from hintfarm_pipelines.rewrites.narrow_types.support import UnsupportedError
from hintfarm_pipelines.rewrites.narrow_types.values import Element, Values, element_type
from hintfarm_pipelines.rewrites.scalars import Float, Word


def reduce_vector(operation: ir.Operation, values: Values) -> None:
    """Combine the elements in order, after the accumulator if there is one."""
    type_, kind = operation.result.type, reduction_kind(operation)
    suffix = "" if kind.startswith(("min", "max")) else "f" if isinstance(type_, ir.FloatType) else "i"
    elements = [each for operand in reversed(list(operation.operands)) for each in values.read(operand)]

    def combine(a: Element, b: Element) -> Element:
        return elementwise.compute(f"arith.{kind}{suffix}", type_, a, b)[0]

    values.write(operation.result, [reduce(combine, elements)])


def reduce_subgroup(operation: ir.Operation, values: Values) -> None:
    """Combine the carriers, and round or wrap once. The order of such a reduction is not defined."""
    type_, kind = element_type(operation.result.type), reduction_kind(operation)

    def across(element: Element, **changed: ir.Attribute) -> Element:
        attributes = {name: operation.attributes[name] for name in operation.attributes} | changed
        return type(element)(
            ir.Operation.create(operation.name, [element.value.type], element.parts, attributes).result
        )

    def reduced(element: Element) -> Element:
        if isinstance(element, Word):
            return wrapped(
                across(sign_extended(element, type_.width) if kind.endswith("si") else element), type_.width
            )
        if not isinstance(element, Float):
            raise UnsupportedError
        result = across(element)
        if kind in ("minimumf", "maximumf"):
            # SPIR-V's group minimum and maximum pass over a NaN.
            union = ir.AttrBuilder.get("GPU_AllReduceOperationAttr")(
                gpu.AllReduceOperation.OR, operation.context
            )
            result = (across(element.is_nan().word(), op=union) > 0).select(result.like(float("nan")), result)
        return floats.rounded(result, type_)

    values.write(operation.result, [reduced(each) for each in values.read(operation.operands[0])])


def shuffle(operation: ir.Operation, values: Values) -> None:
    source, *others = operation.operands
    moved, valid = operation.results
    attributes = {name: operation.attributes[name] for name in operation.attributes}
    copies = [
        ir.Operation.create(operation.name, [part.type, valid.type], [part, *others], attributes)
        for part in values.carriers(source)
    ]
    values.adopt(moved, (each.results[0] for each in copies))
    valid.replace_all_uses_with(copies[0].results[1])
