"""Imports a `torch.export` program, or a `.pt2` file of one, through IREE's importer."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from iree.compiler import ir
from iree.compiler.extras import fx_importer
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from hintfarm._models.model import ImportedModel, stamp
from hintfarm._models.parameters import externalize, value_type
from hintfarm._models.weights import parameter_key
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.report_pb2 import Function

_FUNCTION = "main"
_STATE = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
# They check at run time what the types and the guards say.
_CHECKS = ("_assert_scalar", "_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size")
# IREE knows these, and cannot lower all their uses.
_DECOMPOSED = (
    *("split", "split_with_sizes", "unbind", "chunk", "native_group_norm", "new_ones", "new_zeros"),
    *("__and__", "__or__", "__xor__"),
)


def import_torch(source: Any) -> ImportedModel:
    files = {source.absolute(): stamp(source)} if isinstance(source, Path) else {}
    with warnings.catch_warnings(action="ignore"):
        exported = _load(source) if files else source
        context = ir.Context()
        program = _decomposed(exported, context)
        function = _to_mlir(program, context)
    specs, tensors = program.graph_signature.input_specs, program.state_dict | program.constants
    arguments, keys = {}, dict[tuple[object, ...], str]()
    for place, spec in enumerate(specs):
        if spec.kind in _STATE:
            tensor = tensors[spec.target]
            # Tied weights are one parameter.
            key = keys.setdefault(
                (tensor.data_ptr(), tensor.shape, tensor.stride()), parameter_key(spec.target)
            )
            arguments[place] = (key, _bytes_of(tensor, key), spec.target not in program.state_dict)
        elif isinstance(spec.arg, ConstantArgument):
            arguments[place] = ("", memoryview(b""), True)
    weights = externalize(function, arguments)
    types, signature = function.attributes["function_type"].value, Function(name=_FUNCTION)
    names = [spec.arg.name for place, spec in enumerate(specs) if place not in arguments]
    dimensions = _dimension_names(exported)
    for type_, name in zip(types.inputs, names, strict=True):
        signature.arguments.append(value_type(type_, name))
        signature.arguments[-1].dimension_names.extend(dimensions.get(name, ()))
    signature.results.extend(map(value_type, types.results, _result_names(exported)))
    return ImportedModel(
        function.parent.get_asm(binary=True, assume_verified=True), signature, weights, files
    )


def _load(path: Path) -> Any:
    if not zipfile.is_zipfile(path):
        raise RequestError(f"{path} is not a file of torch.export.save(), or only a part of one")
    try:
        # PyTorch takes only this spelling of the suffix.
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise RequestError(f"PyTorch {torch.__version__} cannot load {path}: {error}") from error


def _decomposed(program: Any, context: ir.Context) -> Any:
    """Write the operators that IREE lacks in simpler ones. The others stay whole, attention among them."""

    def is_wanted(operator: Any) -> bool:
        name = f"torch.{operator}".removesuffix(".default")
        return name.split(".")[2] in _DECOMPOSED or not context.is_registered_operation(name)

    context.get_dialect_descriptor("torch")
    table = torch.export.default_decompositions().materialize()
    # PyTorch leaves its core operators whole by default, and IREE lacks some, such as batch normalization.
    table |= {
        each: rule
        for each, rule in torch._decomp.decomposition_table.items()
        if torch.Tag.core in getattr(each, "tags", ()) and not each.name().startswith("aten::sym_")
    }
    program = program.run_decompositions({each: rule for each, rule in table.items() if is_wanted(each)})
    for spec in (
        each for each in program.graph_signature.output_specs if each.kind != OutputKind.USER_OUTPUT
    ):
        raise RequestError(
            f"the program changes {spec.target} in place; export it after eval(), and let it take such state "
            "as an input and return it as a result"
        )
    for node in reversed(program.graph.nodes):
        if node.op == "call_function" and (str(node.target).split(".")[1:] or [""])[0] in _CHECKS:
            program.graph.erase_node(node)
    program.graph.eliminate_dead_code()
    return program


def _to_mlir(program: Any, context: ir.Context) -> ir.Operation:
    importer = fx_importer.FxImporter(context=context)
    # The public entry that states the shapes would also copy the weights into the module.
    importer._cc.set_symbolic_guards(program)
    try:
        importer.import_stateless_graph(
            program.graph, func_name=_FUNCTION, import_symbolic_shape_expressions=True
        )
    except (NotImplementedError, ValueError, TypeError, AssertionError, KeyError) as error:
        raise RequestError(f"IREE cannot import the program: {str(error)[:300]}") from error
    # What the importer returns would not keep its module alive.
    function = ir.SymbolTable(importer.module_op)[_FUNCTION].operation
    with context:
        _allow_empty_sizes(function)
    return function


def _allow_empty_sizes(function: ir.Operation) -> None:
    """IREE takes each symbol to be 1 or more. So write a size that may be 0 as its symbol less 1."""
    operations, shifted = list(function.regions[0].blocks[0]), set()
    for symbol in (each for each in operations if each.name == "torch.symbolic_int"):
        if symbol.attributes["min_val"].value == 0:
            most = symbol.attributes["max_val"]
            symbol.attributes["max_val"] = ir.IntegerAttr.get(most.type, min(most.value + 1, 2**63 - 1))
            shifted.add(symbol.result)

    def shift(size: Any, symbols: Any) -> Any:
        if isinstance(size, ir.AffineBinaryExpr):
            return type(size).get(shift(size.lhs, symbols), shift(size.rhs, symbols))
        return (
            size - 1 if isinstance(size, ir.AffineSymbolExpr) and symbols[size.position] in shifted else size
        )

    for binding in (each for each in operations if each.name == "torch.bind_symbolic_shape"):
        shape, symbols = binding.attributes["shape_expressions"].value, list(binding.operands)[1:]
        sizes = [shift(each, symbols) for each in shape.results]
        binding.attributes["shape_expressions"] = ir.AffineMapAttr.get(
            ir.AffineMap.get(0, len(symbols), sizes)
        )


def _bytes_of(tensor: Any, key: str) -> memoryview:
    if tensor.is_meta or tensor.dtype in (torch.float64, torch.complex128):
        raise RequestError(f"the weight {key} is {'empty' if tensor.is_meta else 'f64, which IREE narrows'}")
    return memoryview(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())


def _dimension_names(program: Any) -> dict[str, list[str]]:
    """Name each input's dimensions. A `.pt2` file has lost the names of the Dims, and keeps only symbols."""
    shapes = {
        node.name: getattr(node.meta.get("val"), "shape", ())
        for node in program.graph.nodes
        if node.op == "placeholder"
    }
    sizes = [size.node for shape in shapes.values() for size in shape if isinstance(size, torch.SymInt)]
    given: dict[str, str] = {}
    for symbol, sources in sizes[0].shape_env.var_to_sources.items() if sizes else ():
        for source in sources:
            if name := sizes[0].shape_env.source_name_to_debug_name.get(source.name):
                given[str(symbol)] = name
    return {
        name: [
            re.sub(r"\w+", lambda word: given.get(word[0], word[0]), str(size))
            * isinstance(size, torch.SymInt)
            for size in shape
        ]
        for name, shape in shapes.items()
    }


def _result_names(program: Any) -> list[str]:
    """Name each result by its keys in what the module returns, as PyTorch names nested inputs."""
    spec = program.call_spec.out_spec
    leaves, _ = pytree.tree_flatten_with_path(pytree.tree_unflatten(range(spec.num_leaves), spec))
    names = ["_".join(re.findall(r"\w+", pytree.keystr(path))) for path, _ in leaves]
    return [name if name[:1].isalpha() else f"output_{name or 0}" for name in names]
