"""The kernel step as a whole."""

import pytest

from hintfarm.v1 import kernel_report_pb2 as reports
from hintfarm_pipelines.toolchain import COMPILER
from tests.pipelines.kernel.handwritten import FAULTS, artifact, codes, native, only_kernel

GFX942 = ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"]

MATMUL = """
func.func @main(%a: tensor<?x256xf16>, %b: tensor<256x128xf16>) -> tensor<?x128xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %a, %c0 : tensor<?x256xf16>
  %m = util.assume.int %rows<umin = 32, umax = 512, udiv = 32> : index
  %tied = flow.tensor.tie_shape %a : tensor<?x256xf16>{%m}
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty(%m) : tensor<?x128xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x128xf32>) -> tensor<?x128xf32>
  %y = linalg.matmul ins(%tied, %b : tensor<?x256xf16>, tensor<256x128xf16>)
      outs(%start : tensor<?x128xf32>) -> tensor<?x128xf32>
  return %y : tensor<?x128xf32>
}
"""

# A 1x1 convolution of ResNet's, with its bias, its ReLU and the padding for the next one.
POINTWISE = """
!result = tensor<?x128x28x28xf32>
#all = affine_map<(n, f, y, x) -> (n, f, y, x)>
func.func @main(%image: tensor<?x512x28x28xf32>, %weights: tensor<128x512xf32>, %bias: tensor<128xf32>)
    -> tensor<?x128x30x30xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %image, %c0 : tensor<?x512x28x28xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty(%n) : !result
  %start = linalg.fill ins(%zero : f32) outs(%empty : !result) -> !result
  %sums = linalg.generic {
      indexing_maps = [affine_map<(n, f, y, x, c) -> (n, c, y, x)>, affine_map<(n, f, y, x, c) -> (f, c)>,
                       affine_map<(n, f, y, x, c) -> (n, f, y, x)>],
      iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction"]}
      ins(%image, %weights : tensor<?x512x28x28xf32>, tensor<128x512xf32>) outs(%start : !result) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> !result
  %y = linalg.generic {indexing_maps = [#all, affine_map<(n, f, y, x) -> (f)>, #all],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%sums, %bias : !result, tensor<128xf32>) outs(%empty : !result) {
  ^bb0(%sum: f32, %b: f32, %unused: f32):
    %biased = arith.addf %sum, %b : f32
    %positive = arith.cmpf ugt, %biased, %zero : f32
    %relu = arith.select %positive, %biased, %zero : f32
    linalg.yield %relu : f32
  } -> !result
  %padded = tensor.pad %y low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %zero : f32
  } : !result to tensor<?x128x30x30xf32>
  return %padded : tensor<?x128x30x30xf32>
}
"""


def test_stock_gives_the_native_compilers_bytes(compile_local, tmp_path):
    dump = [*GFX942, "--compile-to=executable-sources", f"--iree-hal-dump-executable-sources-to={tmp_path}"]
    native("-", *dump, source=MATMUL)
    (dispatch,) = tmp_path.iterdir()
    alone = [*GFX942, "--compile-mode=hal-executable", "--iree-rocm-container-type=hsaco"]
    expected = native(dispatch, *alone)
    assert artifact(compile_local(dispatch, "gfx942", pipeline="stock"), ".hsaco") == expected
    assert artifact(compile_local(dispatch, "gfx942"), ".hsaco") != expected


def test_ranges_removes_the_grid_stride_loop_that_stock_reports_and_keeps(compile_local):
    stock, ranges = (
        only_kernel(compile_local(MATMUL, "gfx942", pipeline=each)) for each in ("stock", "nofastpaths")
    )
    for kernel, action in ((stock, reports.LOOP_ACTION_KEPT), (ranges, reports.LOOP_ACTION_INLINED)):
        (grid,) = (loop for loop in kernel.loops if loop.starts_at == "workgroup_id.x")
        assert (grid.min_trips, grid.max_trips, grid.action) == (1, 1, action)
    assert stock.ids == ranges.ids
    bounds = {each.name: each.range for each in ranges.ids}
    assert bounds["workgroup_id.x"].max == bounds["workgroup_count.x"].max - 1 < 512
    assert ranges.instructions.branches < stock.instructions.branches
    assert ranges.instructions.matrix == stock.instructions.matrix > 0


def test_a_kernel_keeps_its_loops_rather_than_lose_a_wave(compile_local):
    stock, ranges = (
        only_kernel(compile_local(POINTWISE, "gfx942", pipeline=each, hints=["dim0=1..32"]))
        for each in ("stock", "nofastpaths")
    )
    assert ranges.rocdl.occupancy >= stock.rocdl.occupancy
    # With 3.13 this kernel loses no wave without its loops.
    assert any("occupancy" in loop.reason for loop in ranges.loops) or COMPILER.version.startswith("3.13")


def test_too_much_shared_memory_fails_with_the_bytes_used_and_allowed(compile_local):
    message = compile_local(FAULTS / "shared_memory_tuned_matmul.mlir", "gfx942").failure.message
    used, allowed = (int(word) for word in message.partition(" uses ")[2].split() if word.isdigit())
    assert used > allowed == 65536


def test_a_spilling_kernel_compiles_with_a_warning(compile_local):
    kernel = only_kernel(compile_local(FAULTS / "spill_tuned_matmul.mlir", "gfx942"))
    assert kernel.rocdl.vgpr_spills > 0 and codes(kernel) == ["spill"]


@pytest.mark.parametrize(
    ("name", "target", "options", "warned"),
    [
        ("wrong_index_narrowing", "vulkan", {}, True),
        ("wrong_index_narrowing", "vulkan", {"pipeline": "stock"}, True),
        ("wrong_index_narrowing", "gfx942", {}, False),
        ("wrong_index_narrowing", "vulkan-rdna3", {"flags": ["--iree-spirv-index-bits=64"]}, False),
        ("hint_full_u32", "vulkan", {}, True),
        ("hint_full_u32", "vulkan", {"hints": ["dim0=..2147483647"]}, False),
    ],
)
def test_an_index_that_may_pass_32_bits_is_warned_of(compile_local, name, target, options, warned):
    assert (
        "index-32-bit" in codes(only_kernel(compile_local(FAULTS / f"{name}.mlir", target, **options)))
    ) == warned


def test_index_arithmetic_that_provably_fits_is_not_warned_of(compile_local):
    source = (FAULTS / "wrong_index_narrowing.mlir").read_text()
    source = source.replace("%i, %stride", "%i, %d").replace(
        "linalg.yield %r", "%s = arith.addi %r, %a : i32\nlinalg.yield %s"
    )
    assert not codes(only_kernel(compile_local(source, "vulkan")))


@pytest.mark.parametrize("name", ["long" * 80, "layer/double"])
def test_an_export_whose_name_is_no_file_name_compiles(compile_local, name):
    source = (FAULTS / "exe_hint_ok.mlir").read_text().replace("@main", f'@"{name}"')
    assert only_kernel(compile_local(source, "vulkan")).name == name
