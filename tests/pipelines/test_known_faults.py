"""Inputs that IREE's lowering or a range rewrite is apt to get wrong, each with its right value."""

import numpy as np
import pytest

from hintfarm import workgroup_count
from hintfarm.v1.compile_pb2 import FAILURE_KIND_CRASH
from hintfarm_pipelines.binaries import spirv
from hintfarm_runtime.errors import NotRunError
from tests.pipelines.fast_paths import cases as make
from tests.pipelines.kernel.handwritten import artifact, codes, only_kernel
from tests.pipelines.program.sources import DISPATCH, FAULTS, MATMUL
from tests.support import devices, slow

BYTES = np.int8([-1, 1, 0, -128, 127, 3, -2, 16])
ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)
# By file: the function, its arguments and its results.
VALUES = {
    "wrong_narrow_bit_counts": (
        "main",
        [BYTES],
        ([8, 1, 0, 1, 7, 2, 7, 1], [0, 7, 8, 0, 1, 6, 0, 3], [255, 1, 0, 128, 127, 3, 254, 16]),
    ),
    "wrong_partial_word": ("main", [], [1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5]),
    "wrong_half_rounding": ("main", [np.float32([2049, 70000, 0.1, 1])], np.float16([2048, np.inf, 0.1, 1])),
    "wrong_argument_overwritten": ("main", [ROWS, np.float32([10, 20])], ([13, 32], [10, 20])),
    "empty_dimension": ("append", [np.zeros((2, 0), np.float32), ROWS], ROWS),
    "workgroup_chosen_too_large": (
        "main",
        [np.zeros((8, 8, 1, 2, 2, 4), np.float32)],
        np.zeros((1, 12, 12, 4)),
    ),
    "half_accumulator": (
        "main",
        [np.ones((64, 64), np.float16), np.full((64, 64), 0.5, np.float16)],
        np.full((64, 64), 32),
    ),
}
EXPECT_ASSUME = 5629
ONE_WIDE_WORKGROUP = """
#wide = #iree_codegen.compilation_info<
  lowering_config = #iree_codegen.lowering_config<tile_sizes = [[2048], [1]]>,
  translation_info = #iree_codegen.translation_info<
    pipeline = #iree_gpu.spirv_pipeline<BaseDistribute> workgroup_size = [2048, 1, 1]>>
func.func @main(%x: tensor<2048xf32>) -> tensor<2048xf32> {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%x : tensor<2048xf32>) attrs = {compilation_info = #wide} {
  ^bb0(%old: f32):
    %new = arith.addf %old, %old : f32
    linalg.yield %new : f32
  } -> tensor<2048xf32>
  return %y : tensor<2048xf32>
}"""


@pytest.mark.parametrize(
    ("name", "target"),
    [*((each, "vulkan") for each in list(VALUES)[:-1]), *((each, "gfx942") for each in VALUES)],
)
def test_a_known_fault_gives_its_right_value(compile_local, name, target):
    function, arguments, expected = VALUES[name]
    result = compile_local(FAULTS / f"{name}.mlir", target)
    np.testing.assert_array_equal(devices.load(result)(*arguments, function=function), expected)
    assert {each for kernel in result.report.kernels for each in codes(kernel)} <= {"scalarized-extension"}


@pytest.mark.parametrize("target", ["gfx942", "gfx90a"])
def test_an_f16_sum_is_made_in_f32_on_the_matrix_cores_and_rounded_once(compile_local, target):
    result = compile_local(FAULTS / "half_accumulator.mlir", target)
    assert only_kernel(result).instructions.matrix
    # In f16, each further 1 would be lost beside 2048.
    left = np.ones((64, 64), np.float16)
    left[:, 0] = 2048
    assert (devices.load(result)(left, np.ones_like(left)) == np.float16(2048 + 63)).all()


@pytest.mark.parametrize(
    ("constant", "stored"), [(0xFFFFFFFC, 111), (2**31, 111), (2**31 - 4, 222), (0, 222)]
)
def test_a_constant_keeps_its_sign_through_a_round_trip(compile_local, constant, stored):
    result = compile_local(FAULTS / "wrong_signed_round_trip.mlir", "gfx942")
    (out,), _ = devices.launch_raw(result, [np.zeros(64, np.int32)], [constant])
    assert out[0] == stored


@pytest.mark.parametrize("hints", [[], ["dim0=20000000"], slow(["dim0=1..30000000"])])
def test_a_launch_keeps_to_the_limit_on_workgroups(compile_local, hints):
    source = (FAULTS / "workgroup_count_past_limit.mlir").read_text()
    source = source.replace("20000000", "?") if hints else source
    x = np.arange(20_000_000, dtype=np.float32)
    # The validation layer fails the test for a launch past the limit.
    np.testing.assert_array_equal(devices.load(compile_local(source, "vulkan", hints=hints))(x), x + x)


@pytest.mark.parametrize("target", ["vulkan-rdna3", "vulkan-ampere"])
def test_a_module_refuses_a_device_with_other_subgroups(compile_local, target):
    case = make.reduction("mn->m", "arith.addf %old, %a", None, m=4, n=4096)
    result = compile_local(make.module_of({"main": case}), target)
    assert only_kernel(result).subgroup_size in (32, 64)
    with pytest.raises(NotRunError, match="subgroup"):
        devices.load(result)


def test_a_module_refuses_a_device_whose_workgroups_are_too_small(compile_local):
    with pytest.raises(NotRunError, match="lacks workgroups of 2048 threads"):
        devices.load(compile_local(ONE_WIDE_WORKGROUP, "vulkan+subgroup8+threads2048"))


def test_only_the_raw_kernel_of_an_assume_target_has_assumptions(compile_local):
    result = compile_local(MATMUL, "vulkan+assume", hints=["dim0=32..4096%32"])
    with spirv.reading(artifact(result, ".spv")) as module:
        assert EXPECT_ASSUME in module.capabilities()
    # The validation layer fails the test if the module has them too.
    left, right = np.ones((32, 256), np.float32), np.ones((256, 128), np.float32)
    assert (devices.load(result)(left, right) == 256).all()


@pytest.mark.parametrize("pipeline", ["ranges", "stock"])
def test_a_hint_of_one_value_on_a_dispatch_compiles(compile_local, pipeline):
    result, x = (
        compile_local(DISPATCH, "gfx942", hints=["const0=1024"], pipeline=pipeline),
        np.arange(1024, dtype="f"),
    )
    (_, y), _ = devices.launch_raw(result, [x, np.zeros_like(x)], [1024])
    np.testing.assert_array_equal(y, 2 * x)


def test_a_crash_comes_with_the_error_before_it(compile_local):
    failure = compile_local(FAULTS / "crash_torch_i8_cast.mlir", "gfx942").failure
    assert failure.kind == FAILURE_KIND_CRASH
    assert "SIGSEGV" in failure.message
    assert failure.diagnostics[0].position.line and failure.diagnostics[0].message[:40] in failure.message


def test_an_export_gets_no_hint_of_one_whose_name_begins_its_own(compile_local):
    head, _, rest = DISPATCH.partition("  hal.executable.export")
    export, _, function = rest.partition("  builtin.module {\n")
    export, function = f"hal.executable.export{export}", function.rpartition("  }\n}")[0]
    other = function.replace("@double", "@double_0").replace("umin = 64, umax = 65536, udiv = 64", "umin = 1")
    exports = export + export.replace("@double ordinal(0)", "@double_0 ordinal(1)")
    kernels = compile_local(f"{head}{exports}builtin.module {{{function}{other}}}}}", "gfx942").report.kernels
    assert [kernel.hints[0].range.multiple for kernel in kernels] == [64, 1]
    assert workgroup_count(kernels[1], [3])[0]


@pytest.mark.parametrize("target", ["vulkan", "gfx942", slow("gfx1100")])
def test_a_maximum_over_a_nan_is_nan(compile_local, target):
    cases = {
        name: make.reduction("mn->m", "arith.maximumf %old, %a", None, **sizes)
        for name, sizes in {"short": {"m": 3, "n": 8}, "long": {"m": 3, "n": 2048}, "dynamic": {}}.items()
    }
    call = devices.load(compile_local(make.module_of(cases), target))
    for name, length in {"short": 8, "long": 2048, "dynamic": 301}.items():
        rows = np.full((3, length), 5, np.float32)
        rows[1, 5] = np.nan
        np.testing.assert_array_equal(call(rows, function=name), [5, np.nan, 5], err_msg=name)


def test_a_hint_that_fails_irees_front_end_is_weakened_and_still_guarded(compile_local):
    source = """func.func @main(%a: tensor<5x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %y = tensor.concat dim(0) %a, %b : (tensor<5x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }"""
    result = compile_local(source, "vulkan", hints=["dim1=2"])
    assert [each.code for each in result.report.warnings] == ["hints-weakened"]
    call, rows = devices.load(result), np.arange(32, dtype=np.float32).reshape(8, 4)
    np.testing.assert_array_equal(call(rows[:5, :2], rows[5:, :2]), rows[:, :2])
    with pytest.raises(ValueError, match="dim1=2"):
        call(rows[:5], rows[5:])


def test_an_fft_is_right_on_vulkan(compile_local):
    source = """func.func @main(%x: tensor<2x16xf32>) -> tensor<2x9xf32> {
      %y = "stablehlo.fft"(%x) {fft_length = array<i64: 16>, fft_type = #stablehlo<fft_type RFFT>}
          : (tensor<2x16xf32>) -> tensor<2x9xcomplex<f32>>
      %real = stablehlo.real %y : (tensor<2x9xcomplex<f32>>) -> tensor<2x9xf32>
      return %real : tensor<2x9xf32>
    }"""
    x = np.random.default_rng(0).random((2, 16), np.float32)
    np.testing.assert_allclose(
        devices.load(compile_local(source, "vulkan"))(x), np.fft.rfft(x).real, atol=1e-5
    )


@pytest.mark.parametrize("pipeline", ["ranges", "nofastpaths"])
def test_a_fill_does_not_race_with_the_sum_that_follows_it(compile_local, pipeline):
    source = """func.func @main(%x: tensor<2x3x4x15xf32>, %w: tensor<3x3x3xf32>) -> tensor<2x3x2x13xf32> {
      %zeros = arith.constant dense<0.0> : tensor<2x3x2x13xf32>
      %y = linalg.depthwise_conv_2d_nchw_chw ins(%x, %w : tensor<2x3x4x15xf32>, tensor<3x3x3xf32>)
          outs(%zeros : tensor<2x3x2x13xf32>) -> tensor<2x3x2x13xf32>
      return %y : tensor<2x3x2x13xf32>
    }"""
    call = devices.load(compile_local(source, "vulkan", pipeline=pipeline))
    assert (call(np.ones((2, 3, 4, 15), "f"), np.ones((3, 3, 3), "f")) == 9).all()


def test_the_waves_of_a_top_k_do_not_race(compile_local):
    source = """func.func @main(%x: tensor<2x6xf32>) -> (tensor<2x3xf32>, tensor<2x3xi32>) {
      %values = arith.constant dense<0xFF800000> : tensor<2x3xf32>
      %places = arith.constant dense<0> : tensor<2x3xi32>
      %y:2 = iree_linalg_ext.topk dimension(1) ins(%x : tensor<2x6xf32>)
          outs(%values, %places : tensor<2x3xf32>, tensor<2x3xi32>) {
      ^bb0(%a: f32, %b: f32):
        %greater = arith.cmpf ogt, %a, %b : f32
        iree_linalg_ext.yield %greater : i1
      } -> tensor<2x3xf32>, tensor<2x3xi32>
      return %y#0, %y#1 : tensor<2x3xf32>, tensor<2x3xi32>
    }"""
    x = np.float32([[6, 5, 4, 3, 2, 1], [7, 8, 9, 10, 11, 12]])
    values, places = devices.load(compile_local(source, "gfx942"))(x)
    assert (values.tolist(), places.tolist()) == ([[6, 5, 4], [12, 11, 10]], [[0, 1, 2], [5, 4, 3]])


@pytest.mark.parametrize("target", ["vulkan", "gfx942"])
def test_a_convolution_leaves_the_rows_past_its_last_window_unread(compile_local, target):
    source = """func.func @main(%x: tensor<?x2x4x5xf32>, %w: tensor<2x3x1xf32>, %y: tensor<?x2x1x3xf32>)
        -> tensor<?x2x1x3xf32> {
      %z = linalg.depthwise_conv_2d_nchw_chw {strides = dense<2> : vector<2xi64>}
          ins(%x, %w : tensor<?x2x4x5xf32>, tensor<2x3x1xf32>)
          outs(%y : tensor<?x2x1x3xf32>) -> tensor<?x2x1x3xf32>
      return %z : tensor<?x2x1x3xf32>
    }"""
    call = devices.load(compile_local(source, target))
    assert (call(np.ones((3, 2, 4, 5), "f"), np.ones((2, 3, 1), "f"), np.zeros((3, 2, 1, 3), "f")) == 3).all()


def test_an_onnx_slice_keeps_the_size_of_1_that_it_broadcasts_by(compile_local):
    source = """!one = !torch.vtensor<[1],si64>
    !any = !torch.vtensor<[?,?],f32>
    func.func @main(%x: !any, %row: !torch.vtensor<[1,8],f32>) -> !any
        attributes {torch.onnx_meta.opset_version = 17 : si64} {
      %zero = torch.operator "onnx.Constant"() {torch.onnx.value = dense<0> : tensor<1xsi64>} : () -> !one
      %axis = torch.operator "onnx.Constant"() {torch.onnx.value = dense<1> : tensor<1xsi64>} : () -> !one
      %end = torch.operator "onnx.Shape"(%x) {torch.onnx.start = 1 : si64} : (!any) -> !one
      %part = torch.operator "onnx.Slice"(%row, %zero, %end, %axis)
          : (!torch.vtensor<[1,8],f32>, !one, !one, !one) -> !any
      %y = torch.operator "onnx.Add"(%x, %part) : (!any, !any) -> !any
      return %y : !any
    }"""
    x, row = np.float32([[10, 20, 30], [40, 50, 60]]), np.arange(8, dtype="f")[None]
    np.testing.assert_array_equal(devices.load(compile_local(source, "vulkan"))(x, row), x + row[:, :3])


def test_each_result_of_a_kernel_with_no_input_is_its_own(compile_local):
    source = """#same = affine_map<(i) -> (i)>
    util.global private @counts : tensor<8xi32>
    util.global private @squares : tensor<8xi32>
    util.initializer {
      %empty = tensor.empty() : tensor<8xi32>
      %both:2 = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
          outs(%empty, %empty : tensor<8xi32>, tensor<8xi32>) {
      ^bb0(%a: i32, %b: i32):
        %i = linalg.index 0 : index
        %count = arith.index_cast %i : index to i32
        %square = arith.muli %count, %count : i32
        linalg.yield %count, %square : i32, i32
      } -> (tensor<8xi32>, tensor<8xi32>)
      util.global.store %both#0, @counts : tensor<8xi32>
      util.global.store %both#1, @squares : tensor<8xi32>
      util.return
    }
    func.func @main() -> (tensor<8xi32>, tensor<8xi32>) {
      %counts = util.global.load @counts : tensor<8xi32>
      %squares = util.global.load @squares : tensor<8xi32>
      return %counts, %squares : tensor<8xi32>, tensor<8xi32>
    }"""
    found = devices.load(compile_local(source, "vulkan", flags=["--iree-opt-const-eval=false"]))()
    np.testing.assert_array_equal(found, [np.arange(8), np.arange(8) ** 2])


@pytest.mark.parametrize("target", ["vulkan", "gfx942"])
def test_a_divisor_does_not_survive_a_wrap(compile_local, target):
    source = """func.func @main(%x: i32, %old: tensor<3xi32>) -> tensor<3xi32> {
      %out = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%old : tensor<3xi32>) {
      ^bb0(%which: i32):
        %zero = arith.constant 0 : i32
        %three = arith.constant 3 : i32
        %signed = arith.remsi %x, %three : i32
        %negative = arith.subi %zero, %x : i32
        %of_negative = arith.remui %negative, %three : i32
        %twice = arith.addi %x, %x : i32
        %of_twice = arith.remui %twice, %three : i32
        %is_first = arith.cmpi eq, %which, %zero : i32
        %is_last = arith.cmpi eq, %which, %three : i32
        %other = arith.select %is_last, %of_twice, %of_negative : i32
        %chosen = arith.select %is_first, %signed, %other : i32
        linalg.yield %chosen : i32
      } -> tensor<3xi32>
      return %out : tensor<3xi32>
    }"""
    call = devices.load(compile_local(source, target, hints=["arg0=%3"]))
    assert call(np.uint32(2**32 - 4).view(np.int32), np.int32([0, 1, 3])).tolist() == [-1, 1, 2]
