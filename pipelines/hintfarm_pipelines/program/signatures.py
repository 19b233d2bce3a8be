"""Reads what a program takes: its public functions' arguments, and its external parameters."""

from iree.compiler import ir

from hintfarm_core.v1.report_pb2 import Function, Parameter, ValueType
from hintfarm_pipelines.iree.attributes import named_parameter, torch_tensor
from hintfarm_pipelines.iree.operations import children, descendants, is_public, symbol, users
from hintfarm_pipelines.program.source import FUNCTIONS

DYNAMIC = -1
IMPORT = "hal.tensor.import"
_ASYNC = "$async"
_TORCH_SCALARS = {"!torch.int": "i64", "!torch.float": "f64", "!torch.bool": "i1"}


def entry_points(module: ir.Operation) -> dict[str, ir.Operation]:
    """Map each public name to its function. For a torch function that is the `$async` one, with the body."""
    public = {
        symbol(each): each
        for each in children(module, *FUNCTIONS)
        if is_public(each) and each.regions[0].blocks
    }
    return {
        name: public.get(name + _ASYNC, function)
        for name, function in public.items()
        if not (name.endswith(_ASYNC) and name.removesuffix(_ASYNC) in public)
    }


def arguments(function: ir.Operation) -> list[ir.Value]:
    """Return a function's arguments, without the two fences of an async one."""
    values = list(function.regions[0].blocks[0].arguments)
    return values[:-2] if symbol(function).endswith(_ASYNC) else values


def declared_types(module: ir.Operation) -> dict[str, list[ValueType]]:
    """Read the arguments as the source declares them, since IREE forgets the type of an unused tensor."""
    return {
        name: [_value_type(value.type) for value in arguments(function)]
        for name, function in entry_points(module).items()
    }


def signature(name: str, function: ir.Operation, declared: list[ValueType]) -> Function:
    """Describe a function's arguments once its ABI is fixed."""
    values = arguments(function)
    types = []
    for place, value in enumerate(values):
        imports = [user for user in users(value) if user.name == IMPORT]
        if imports:
            types.append(_value_type(imports[0].attributes["target_encoding"].value))
        elif len(declared) == len(values) and declared[place].tensor:
            types.append(declared[place])
        else:
            types.append(_value_type(value.type))
    return Function(name=name, arguments=types)


def parameters(module: ir.Operation) -> list[Parameter]:
    found = {}
    for operation in descendants(module, {"util.global", "flow.tensor.constant"}):
        name = "initial_value" if operation.name == "util.global" else "value"
        if name not in operation.attributes:
            continue
        value = operation.attributes[name]
        if named := named_parameter(value):
            found[named] = Parameter(scope=named[0], key=named[1], type=_value_type(value.type))
    return list(found.values())


def has_state(module: ir.Operation) -> bool:
    return any("is_mutable" in each.attributes for each in children(module, "util.global"))


def _value_type(type_: ir.Type) -> ValueType:
    if isinstance(type_, ir.RankedTensorType):
        shape = [max(size, DYNAMIC) for size in type_.shape]
        return ValueType(element_type=str(type_.element_type), tensor=True, shape=shape)
    if tensor := torch_tensor(type_):
        sizes, element = tensor
        signless = element[1:] if element.startswith(("si", "ui")) else element
        shape = [DYNAMIC if size is None else size for size in sizes]
        return ValueType(element_type=signless, tensor=True, shape=shape)
    return ValueType(element_type=_TORCH_SCALARS.get(str(type_), str(type_)))
