"""Rewrite constants of the types that the target lacks."""

from math import prod

from iree.compiler import ir
from iree.compiler.dialects import arith, func

from hintfarm_pipelines.iree.passes import fold_constants
from hintfarm_pipelines.rewrites.narrow_types.pairs import Pair
from hintfarm_pipelines.rewrites.narrow_types.support import UnsupportedError
from hintfarm_pipelines.rewrites.narrow_types.values import Element, Values, element_type, from_bits, shape_of
from hintfarm_pipelines.rewrites.scalars import Float, constant, integer_type, word


def rewrite(operation: ir.Operation, values: Values) -> None:
    """Rewrite a scalar or vector `arith.constant` or `ub.poison`."""
    type_, count = element_type(operation.result.type), prod(shape_of(operation.result.type))
    value = operation.attributes["value"]
    if isinstance(value, ir.DenseElementsAttr) and value.is_splat:
        value = value.get_splat_value()
    if operation.name == "ub.poison":
        elements = [_carried(0, type_)] * count
    elif isinstance(value, ir.IntegerAttr | ir.FloatAttr):
        elements = [_carried(value.value, type_)] * count
    else:
        elements = [
            from_bits(_carried(each, integer_type(type_.width)), type_) for each in element_bits(value)
        ]
    values.write(operation.result, elements)


def _carried(number: float, type_: ir.Type) -> Element:
    if isinstance(type_, ir.FloatType):
        return Float(constant(ir.F32Type.get(), float(number)))
    bits = int(number) % 2**type_.width
    return word(bits) if type_.width <= 32 else Pair.of(bits)


def element_bits(dense: ir.Attribute) -> list[int]:
    """Give the bits of each element. The bindings cannot read most narrow types, so MLIR folds a widening."""
    if not isinstance(dense, ir.DenseElementsAttr):
        raise UnsupportedError
    shaped, width = dense.type, dense.type.element_type.width

    def of_width(bits: int) -> ir.Type:
        return type(shaped).get(shaped.shape, integer_type(bits))

    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        function = func.FuncOp("bits", ([], [of_width(64)]))
    with ir.InsertionPoint(function.add_entry_block()):
        bits = arith.bitcast(of_width(width), arith.constant(shaped, dense))
        result = func.ReturnOp([arith.extui(of_width(64), bits) if width < 64 else bits])
    fold_constants(module.operation)
    return [each % 2**width for each in result.operands[0].owner.attributes["value"]]
