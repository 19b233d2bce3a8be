"""Generated kernels under each pipeline, run on llvmpipe at the ends of their hints and inside them."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from hintfarm.v1.kernel_report_pb2 import LOOP_ACTION_INLINED, LOOP_ACTION_KEPT
from tests.support import vulkan

RANDOM = np.random.default_rng(0)
PIPELINES = ["ranges", "stock", "nohints"]
# Each hint, and the values to run it at.
HINTS = {"1..200": [1, 63, 64, 65, 129, 200], "64..512%64": [64, 192, 512]}


def function(name, inputs, result, maps, body, reductions=0, sizes="%n", captured=""):
    """One linalg.generic. %n is dimension 0 of the first input, and the body sees %e0, %e1 and %old."""
    types = [f"tensor<{each}>" for each in inputs]
    loops = "ijk"[: len(set("".join(maps)) - set(", "))]
    kinds = ['"parallel"'] * (len(loops) - reductions) + ['"reduction"'] * reductions
    element = result.rpartition("x")[2]
    arguments = ", ".join(f"%x{n}: {each}" for n, each in enumerate(types))
    return f"""
    func.func @{name}({arguments}{captured}) -> tensor<{result}> {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x0, %c0 : {types[0]}
      %zero = arith.constant 0.0 : {element}
      %empty = tensor.empty({sizes}) : tensor<{result}>
      %start = linalg.fill ins(%zero : {element}) outs(%empty : tensor<{result}>) -> tensor<{result}>
      %y = linalg.generic {{
          indexing_maps = [{", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in maps)}],
          iterator_types = [{", ".join(kinds)}]}}
          ins({", ".join(f"%x{n}" for n in range(len(types)))} : {", ".join(types)})
          outs(%start : tensor<{result}>) {{
      ^bb0({"".join(f"%e{n}: {each.rpartition('x')[2]}, " for n, each in enumerate(inputs))}%old: {element}):
        {body}
        linalg.yield %new : {element}
      }} -> tensor<{result}>
      return %y : tensor<{result}>
    }}"""


def floats(*shape):
    # Small whole numbers, so that every order of summing gives the same result.
    return RANDOM.integers(-8, 8, shape).astype(np.float32)


def nibbles(words):
    unsigned = (words[..., None] >> np.arange(0, 32, 4) & 15).reshape(len(words), -1)
    return ((unsigned ^ 8) - 8).astype(np.float32)


ADD = "%new = arith.addf %old, %e0 : f32"
DOT = "%product = arith.mulf %e0, %e1 : f32\n%new = arith.addf %old, %product : f32"
LOOK_UP = """%row = arith.index_cast %e0 : i32 to index
    %column = linalg.index 1 : index
    %new = tensor.extract %table[%row, %column] : tensor<10x24xf32>"""
INT4 = (
    function(
        "int4",
        ["?x16xi4"],
        "?x16xf32",
        ["i, j"] * 2,
        "%wide = arith.extsi %e0 : i4 to i32\n%new = arith.sitofp %wide : i32 to f32",
    )
    .replace("%x0: tensor<?x16xi4>", "%words: tensor<?x2xi32>")
    .replace(
        "%n = tensor.dim %x0, %c0 : tensor<?x16xi4>",
        "%n = tensor.dim %words, %c0 : tensor<?x2xi32>\n"
        "%x0 = flow.tensor.bitcast %words : tensor<?x2xi32>{%n} -> tensor<?x16xi4>{%n}",
    )
)

# Each kernel's source, its arguments for a size, and NumPy's version of it.
KERNELS = {
    "elementwise": (
        function("elementwise", ["?xf32"], "?xf32", ["i", "i"], "%new = arith.mulf %e0, %e0 : f32"),
        lambda n: [floats(n)],
        np.square,
    ),
    "row_sums": (
        function("row_sums", ["?x40xf32"], "?xf32", ["i, j", "i"], ADD, reductions=1),
        lambda n: [floats(n, 40)],
        lambda x: x.sum(axis=1),
    ),
    "column_sums": (
        function("column_sums", ["?x12xf32"], "12xf32", ["j, i", "i"], ADD, reductions=1, sizes=""),
        lambda n: [floats(n, 12)],
        lambda x: x.sum(axis=0),
    ),
    "transpose": (
        function("transpose", ["?x70xf32"], "70x?xf32", ["j, i", "i, j"], "%new = arith.negf %e0 : f32"),
        lambda n: [floats(n, 70)],
        lambda x: -x.T,
    ),
    "matmul": (
        function(
            "matmul", ["?x16xf32", "16x24xf32"], "?x24xf32", ["i, k", "k, j", "i, j"], DOT, reductions=1
        ),
        lambda n: [floats(n, 16), floats(16, 24)],
        np.matmul,
    ),
    "gather": (
        function(
            "gather", ["?xi32"], "?x24xf32", ["i", "i, j"], LOOK_UP, captured=", %table: tensor<10x24xf32>"
        ),
        lambda n: [RANDOM.integers(0, 10, n, np.int32), floats(10, 24)],
        lambda rows, table: table[rows],
    ),
    "int4": (INT4, lambda n: [RANDOM.integers(-(2**31), 2**31, (n, 2), np.int32)], nibbles),
}


@pytest.fixture(scope="module")
def compiled(compile_local):
    @cache
    def compile_(pipeline, hint):
        source = "\n".join(source for source, _, _ in KERNELS.values())
        result = compile_local(source, "vulkan", pipeline=pipeline, hints=[f"dim0={hint}"])
        return result, vulkan.load(result)

    return compile_


@pytest.mark.parametrize("name", KERNELS)
# `nohints` compiles the same code for any hint.
@pytest.mark.parametrize(
    ("pipeline", "hint"), [*product(["ranges", "nofastpaths", "stock"], HINTS), ("nohints", "1..200")]
)
def test_a_kernel_agrees_with_numpy(compiled, pipeline, hint, name):
    _, arguments_of, expected = KERNELS[name]
    _, call = compiled(pipeline, hint)
    for size in HINTS[hint]:
        arguments = arguments_of(size)
        np.testing.assert_array_equal(call(*arguments, function=name), expected(*arguments), f"size {size}")


@pytest.mark.parametrize("hint", HINTS)
def test_those_kernels_run_without_their_grid_stride_loops(compiled, hint):
    result, _ = compiled("nofastpaths", hint)
    grids = [
        loop for kernel in result.report.kernels for loop in kernel.loops if "workgroup_id" in loop.starts_at
    ]
    assert len(grids) >= len(KERNELS) - 1
    assert {loop.action for loop in grids} == {LOOP_ACTION_INLINED}


@pytest.mark.parametrize(
    ("pipeline", "extra", "action"),
    [("nofastpaths", 0, LOOP_ACTION_INLINED), *((each, 1, LOOP_ACTION_KEPT) for each in PIPELINES[1:])],
)
def test_the_loop_stays_past_65535_workgroups(compile_local, pipeline, extra, action):
    largest = 65535 * 64 + extra
    result = compile_local(
        KERNELS["elementwise"][0], "vulkan", pipeline=pipeline, hints=[f"dim0=1..{largest}"]
    )
    (kernel,) = result.report.kernels
    assert (list(kernel.workgroup_size), [loop.action for loop in kernel.loops]) == ([64, 1, 1], [action])
    call = vulkan.load(result)
    for size in (1, largest):
        x = np.abs(floats(size)) + 1
        np.testing.assert_array_equal(call(x, function="elementwise"), x * x)
