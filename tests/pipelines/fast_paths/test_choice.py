"""Which paths a kernel gets, what the report says of them, and how a raw one is launched."""

import numpy as np
import pytest

from tests.pipelines.fast_paths import cases as make
from tests.pipelines.kernel.handwritten import only_kernel
from tests.pipelines.program.sources import MATMUL
from tests.support import devices


@pytest.mark.parametrize(
    ("hints", "paths"),
    [
        ([], {"one row": "rows < 2", "8x2 tiles": "rows < 64", "16x2 tiles": "any other"}),
        (["dim0=2..63"], {"8x2 tiles": "any"}),
        (["dim0=%32"], {"8x2 tiles": "rows < 64", "16x2 tiles": "any other"}),
        (["dim0=64.."], {"16x2 tiles": "any"}),
    ],
)
def test_a_path_that_the_hints_rule_out_is_left_out(compile_local, hints, paths):
    kernel = only_kernel(compile_local(MATMUL, "vulkan", hints=hints))
    assert {each.name: each.sizes for each in kernel.paths} == paths


def test_stock_has_no_fast_path(compile_local):
    kernel = only_kernel(compile_local(MATMUL, "gfx942", pipeline="stock"))
    assert (kernel.configuration, list(kernel.paths), kernel.instructions.matrix) == ("IREE", [], 0)


def test_a_kernel_that_has_none_is_irees_and_the_report_says_why(compile_local):
    source = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
      %zero = arith.constant dense<0.0> : tensor<f32>
      %y:2 = iree_linalg_ext.scan dimension(0) inclusive(true)
          ins(%x : tensor<?xf32>) outs(%x, %zero : tensor<?xf32>, tensor<f32>) {
      ^bb0(%a: f32, %b: f32):
        %sum = arith.addf %a, %b : f32
        iree_linalg_ext.yield %sum : f32
      } -> tensor<?xf32>, tensor<f32>
      return %y#0 : tensor<?xf32>
    }"""
    result = compile_local(source, "vulkan")
    kernel = only_kernel(result)
    assert kernel.configuration == "IREE"
    assert [(each.name, each.reason) for each in kernel.rejected] == [
        ("fast paths", "there is none for iree_linalg_ext.scan")
    ]
    assert devices.load(result)(np.float32([3, 1, 2])).tolist() == [3, 4, 6]


def test_a_raw_kernel_keeps_the_launch_contract_of_irees(compile_local):
    fast, stock = (
        compile_local(MATMUL, "gfx942", pipeline=each, hints=["dim0=1..9000"]) for each in ("ranges", "stock")
    )
    assert (
        len(
            {(each.name, each.constant_count, len(each.bindings)) for each in map(only_kernel, (fast, stock))}
        )
        == 1
    )
    case, instructions = make.contraction("mk,kn->mn", k=256, n=128), []
    for result, rows in [(stock, 17), (fast, 17), (fast, 1), (fast, 353), (fast, 8129)]:
        left, right = case.inputs({"m": rows})
        (_, _, out), counts = devices.launch_raw(result, [left, right, np.zeros((rows, 128), "f")], [rows])
        np.testing.assert_array_equal(out.reshape(rows, 128), left @ right)
        instructions.append(counts.instructions)
    assert instructions[1] * 10 < instructions[0]


@pytest.mark.parametrize(
    ("target", "configurations"),
    [
        ("vulkan", ["fast paths", "fast paths", "IREE"]),
        ("vulkan-ampere", ["IREE", "fast paths", "IREE"]),
        ("gfx942", ["IREE"] * 3),
    ],
)
def test_a_static_kernel_stays_irees_where_iree_has_tiles_for_it(compile_local, target, configurations):
    cases = {
        "matmul": make.contraction("mk,kn->mn", m=64, k=64, n=64),
        "convolution": make.convolution(
            "bcyx", "fcrs", "bfhw", 1, b=1, c=5, f=12, y=9, x=9, r=3, s=3, h=7, w=7
        ),
        "matvec": make.contraction("k,kn->n", k=64, n=64),
    }
    kernels = compile_local(make.module_of(cases), target).report.kernels
    assert [each.configuration for each in kernels] == configurations
