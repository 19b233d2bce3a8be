"""A small ONNX model with named dimensions, and what it computes."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WORDS, WIDTH, CLASSES = 50, 32, 24


def make_weights(seed=0):
    random = np.random.default_rng(seed)
    shapes = {"embed.weight": (WORDS, WIDTH), "/head/MatMul:0": (WIDTH, CLASSES), "head.bias": (CLASSES,)}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def make_onnx(weights, last="Tanh"):
    table, matrix, bias = weights
    sizes = ["batch_size", "sequence_length"]
    graph = helper.make_graph(
        [
            helper.make_node("Gather", [table, "input_ids"], ["hidden"]),
            helper.make_node("Mul", ["hidden", "scale"], ["scaled"]),
            helper.make_node("MatMul", ["scaled", matrix], ["product"]),
            helper.make_node("Add", ["product", bias], ["sum"]),
            helper.make_node(last, ["sum"], ["logits"]),
        ],
        "tagger",
        [
            helper.make_tensor_value_info("input_ids", TensorProto.INT64, sizes),
            helper.make_tensor_value_info("scale", TensorProto.FLOAT, [*sizes, WIDTH]),
        ],
        [
            helper.make_tensor_value_info("logits", TensorProto.FLOAT, [*sizes, CLASSES]),
            helper.make_tensor_value_info("hidden", TensorProto.FLOAT, [*sizes, WIDTH]),
        ],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)


def save_onnx(path, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(make_onnx(make_weights(seed)), path, **options)
    return path


def make_inputs(batch, length):
    random = np.random.default_rng([batch, length])
    return {
        "input_ids": random.integers(0, WORDS, (batch, length)),
        "scale": random.random((batch, length, WIDTH), np.float32),
    }


def assert_right(logits, inputs, seed=0):
    table, matrix, bias = make_weights(seed).values()
    expected = np.tanh(table[inputs["input_ids"]] * inputs["scale"] @ matrix + bias)
    np.testing.assert_allclose(logits, expected, atol=1e-4)
