"""States the sizes of 1 that ONNX's shape inference has lost.

IREE broadcasts only a dimension whose type says 1. So a model that slices its `[1, 512]` positions to
`[?, ?]` fails for every batch but 1.

Invariant: a `?` becomes 1 only where ONNX's definition of the operator says that it is 1.
"""

from collections.abc import Callable, Sequence

from iree.compiler import ir

from hintfarm_pipelines.iree.attributes import resource_integers, torch_tensor, with_torch_sizes
from hintfarm_pipelines.iree.operations import descendants, producer, users

OPERATOR = "torch.operator"
_Sizes = Sequence[int | None]
_BROADCASTING = (
    *("Add", "And", "Cast", "Div", "Equal", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual"),
    *("Max", "Min", "Mul", "Neg", "Not", "Or", "Pow", "Sub", "Where", "Xor"),
)


def state_unit_dimensions(module: ir.Operation) -> None:
    for operation in descendants(module, {OPERATOR}):
        rule = _RULES.get(operation.attributes["name"].value.removeprefix("onnx."))
        if rule is None or len(operation.results) != 1:
            continue
        result = operation.result
        *operands, stated = (_sizes(each) for each in (*operation.operands, result))
        if stated is None or None not in stated or any(each.name != OPERATOR for each in users(result)):
            continue
        known = [each for each in operands if each is not None]
        found = rule(operation, known) if len(known) == len(operands) else ()
        if len(found) == len(stated):
            sizes = [1 if old is None and new == 1 else old for old, new in zip(stated, found, strict=True)]
            result.set_type(with_torch_sizes(result.type, sizes))


def _sizes(value: ir.Value) -> _Sizes | None:
    tensor = torch_tensor(value.type)
    return tensor[0] if tensor else None


def _broadcast(_: ir.Operation, operands: list[_Sizes]) -> _Sizes:
    rank = max(map(len, operands))
    padded = [[*[1] * (rank - len(each)), *each] for each in operands]
    return [1 if set(sizes) == {1} else None for sizes in zip(*padded, strict=True)]


def _slice(operation: ir.Operation, operands: list[_Sizes]) -> _Sizes:
    constant = producer(operation.operands[3], OPERATOR) if len(operands) > 3 else None
    if constant is None or constant.attributes["name"].value != "onnx.Constant":
        return ()
    axes = {each % len(operands[0]) for each in resource_integers(constant, "torch.onnx.value")}
    return [None if axis in axes else size for axis, size in enumerate(operands[0])] if axes else ()


def _gather(operation: ir.Operation, operands: list[_Sizes]) -> _Sizes:
    (data, indices), attributes = operands, operation.attributes
    axis = attributes["torch.onnx.axis"].value % len(data) if "torch.onnx.axis" in attributes else 0
    return [*data[:axis], *indices, *data[axis + 1 :]]


_RULES: dict[str, Callable[[ir.Operation, list[_Sizes]], _Sizes]] = {
    **dict.fromkeys(_BROADCASTING, _broadcast),
    "Gather": _gather,
    "GatherElements": lambda _, operands: operands[1],
    "Slice": _slice,
}
