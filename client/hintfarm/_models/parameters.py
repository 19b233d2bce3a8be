"""Turns the arguments of an imported function that stand for weights into IREE's external parameters."""

from collections.abc import Mapping

from iree.compiler import ir

from hintfarm._models.weights import SCOPE, Weight
from hintfarm_core.v1.report_pb2 import ValueType


def value_type(type_: ir.Type, name: str) -> ValueType:
    """Describe a type of the torch dialect, which has no Python class."""
    kind, _, rest = str(type_).partition("<[")
    sizes, _, element = rest.removesuffix(">").partition("],")
    if not rest:
        scalars = {"!torch.int": "i64", "!torch.float": "f64", "!torch.bool": "i1"}
        return ValueType(name=name, element_type=scalars.get(kind, kind))
    shape = [-1 if size == "?" else int(size) for size in sizes.split(",") if size]
    return ValueType(name=name, element_type=element.replace("si", "i"), tensor=True, shape=shape)


def externalize(
    function: ir.Operation, arguments: Mapping[int, tuple[str, memoryview, bool]]
) -> dict[str, Weight]:
    """Take the key, bytes and constancy of the arguments at some places. Return the weights that are used."""
    block, weights = function.regions[0].blocks[0], {}
    start = ir.InsertionPoint(block.operations[0])
    with function.context, ir.Location.unknown():
        for place, (key, data, is_constant) in arguments.items():
            argument = block.arguments[place]
            if not any(True for _ in argument.uses):
                continue
            kind = value_type(argument.type, key)
            element = ir.Type.parse(kind.element_type.replace("ui", "i"))
            type_ = ir.RankedTensorType.get(list(kind.shape), element)
            symbol = f"{SCOPE}.{key}"
            if key not in weights:
                weights[key] = Weight(kind.element_type, tuple(kind.shape), data, is_constant)
                _declare(symbol, key, type_, ir.InsertionPoint(function))
            reference = {"global": ir.FlatSymbolRefAttr.get(symbol)}
            loaded = ir.Operation.create("util.global.load", [type_], attributes=reference, ip=start)
            cast = ir.Operation.create(
                "torch_c.from_builtin_tensor", [argument.type], [loaded.result], ip=start
            )
            argument.replace_all_uses_with(cast.result)
        for place in sorted(arguments, reverse=True):
            block.erase_argument(place)
        results = function.attributes["function_type"].value.results
        signature = ir.FunctionType.get(list(block.arguments.types), results)
        function.attributes["function_type"] = ir.TypeAttr.get(signature)
    return weights


def _declare(symbol: str, key: str, type_: ir.Type, place: ir.InsertionPoint) -> None:
    attributes = {
        "sym_name": ir.StringAttr.get(symbol),
        "sym_visibility": ir.StringAttr.get("private"),
        "type": ir.TypeAttr.get(type_),
        "initial_value": ir.Attribute.parse(f'#flow.parameter.named<"{SCOPE}"::"{key}"> : {type_}'),
    }
    ir.Operation.create("util.global", attributes=attributes, ip=place)
