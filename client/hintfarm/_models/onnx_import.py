"""Imports an ONNX file through IREE's importer."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnx.inliner
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from hintfarm._models.model import ImportedModel
from hintfarm._models.onnx_file import OnnxFile
from hintfarm._models.parameters import externalize, value_type
from hintfarm._models.weights import parameter_key
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.report_pb2 import Function

# IREE lacks many operators of older sets.
_OLDEST_OPSET = 17
# A smaller tensor may be a shape or a list of axes, which the compiler must see.
_LARGE_ELEMENTS = 100
# A small tensor of floats that only these use was trained too.
_TAKE_WEIGHTS = {
    *("Add", "Conv", "ConvTranspose", "Div", "Gather", "Gemm", "GRU", "Identity", "LSTM", "MatMul", "Mul"),
    *("PRelu", "RNN", "Sub", "Transpose"),
    *(f"{kind}Normalization" for kind in ("Batch", "Group", "Instance", "Layer", "RMS")),
}
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
# IREE computes f64 as f32, and converts only the constants that it sees.
_NEVER_WEIGHTS = (TensorProto.DOUBLE, TensorProto.COMPLEX128, TensorProto.STRING)


def import_onnx(path: Path) -> ImportedModel:
    file = OnnxFile(path)
    graph = file.model.graph
    initialized = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in initialized]
    weights = _take_weights(file)
    del graph.input[:]
    graph.input.extend([*inputs, *(info for info, _ in weights)])
    for tensor in _tensors(graph):
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.raw_data = bytes(file.bytes_of(tensor))
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    graph.name = graph.name if re.fullmatch(r"[a-zA-Z]\w*", graph.name, re.ASCII) else "main"
    # Another exporter's version must not make another module.
    file.model.producer_name = file.model.producer_version = ""
    function = _to_mlir(_with_types(file.model, path), path)
    used = externalize(function, {place: each for place, (_, each) in enumerate(weights, len(inputs))})
    types = function.attributes["function_type"].value
    signature = Function(name=graph.name)
    for described, some, infos in (
        (signature.arguments, types.inputs, inputs),
        (signature.results, types.results, graph.output),
    ):
        for type_, info in zip(some, infos, strict=True):
            described.append(value_type(type_, info.name))
            described[-1].dimension_names.extend(each.dim_param for each in info.type.tensor_type.shape.dim)
    return ImportedModel(
        function.parent.get_asm(binary=True, assume_verified=True), signature, used, file.stamps
    )


def _take_weights(file: OnnxFile) -> list[tuple[onnx.ValueInfoProto, tuple[str, memoryview, bool]]]:
    """Remove the weights from the graph, and describe each as an input."""
    graph, users, weights = file.model.graph, defaultdict(set), []
    for node in _nodes(graph):
        for name in node.input:
            users[name].add(node.op_type)

    def take(name: str, tensor: TensorProto, is_constant: bool) -> bool:
        count = math.prod(tensor.dims)
        is_trained = not is_constant and tensor.data_type in _FLOATS and users[name] <= _TAKE_WEIGHTS
        if tensor.data_type in _NEVER_WEIGHTS or not count or not tensor.dims:
            return False
        if count < _LARGE_ELEMENTS and not is_trained:
            return False
        info = onnx.helper.make_tensor_value_info(name, tensor.data_type, list(tensor.dims))
        weights.append((info, (parameter_key(name), file.bytes_of(tensor), is_constant)))
        return True

    initializers = [each for each in graph.initializer if not take(each.name, each, False)]
    nodes = [
        each
        for each in graph.node
        if not _is_tensor(each) or not take(each.output[0], each.attribute[0].t, True)
    ]
    del graph.initializer[:], graph.node[:]
    graph.initializer.extend(initializers)
    graph.node.extend(nodes)
    return weights


def _is_tensor(node: NodeProto) -> bool:
    return node.op_type == "Constant" and [each.name for each in node.attribute] == ["value"]


def _graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute if each.HasField("g")):
        yield from _graphs(attribute.g)


def _nodes(graph: GraphProto) -> Iterator[NodeProto]:
    return (node for each in _graphs(graph) for node in each.node)


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from (tensor for each in _graphs(graph) for tensor in each.initializer)
    yield from (each.t for node in _nodes(graph) for each in node.attribute if each.HasField("t"))


def _with_types(model: ModelProto, path: Path) -> ModelProto:
    """Bring the model to an operator set that IREE has, and give each value its type."""
    opset = next(
        (each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), _OLDEST_OPSET
    )
    # Before version 4, an initializer had to be an input too.
    model.ir_version = max(model.ir_version, 4)
    try:
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        if opset < _OLDEST_OPSET:
            model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (RuntimeError, onnx.shape_inference.InferenceError, onnx.version_converter.ConvertError) as error:
        raise RequestError(f"ONNX cannot work out the types in {path}: {error}") from error
    for graph in _graphs(model.graph):
        typed = {each.name for each in (*graph.value_info, *graph.output) if each.type.WhichOneof("value")}
        for node in (each for each in graph.node if not typed.issuperset(filter(None, each.output))):
            name = f"{node.domain}.{node.op_type}".lstrip(".")
            raise RequestError(
                f"{path}: the operator {name} of the node {node.name or node.output[0]!r} is not supported, "
                "as ONNX cannot tell the type of its result"
            )
    return model


def _to_mlir(model: ModelProto, path: Path) -> ir.Operation:
    """Return the imported function."""
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=ir.Context()).operation
    try:
        with warnings.catch_warnings(action="ignore"):
            onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
    except onnx_importer.OnnxImportError as error:
        raise RequestError(f"IREE cannot import {path}: {str(error)[:500]}") from error
    return ir.SymbolTable(module)[model.graph.name].operation
