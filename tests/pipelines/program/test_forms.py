import codecs

import numpy as np
import pytest

from hintfarm.v1 import blob_pb2, compile_pb2, report_pb2
from tests.pipelines.program.sources import DISPATCH, FAULTS, MATMUL, artifact, iree, native, vmfb
from tests.support import vulkan

CALLS_A_KERNEL = (
    (FAULTS / "exe_hint_ok.mlir").read_text().replace("source public", "source private")
    + """
func.func @main(%x: tensor<64xi32>, %n: i32) -> tensor<64xi32> {
  %y = flow.dispatch @kernel::@main(%n, %x) : (i32, tensor<64xi32>) -> %x
  return %y : tensor<64xi32>
}
"""
)


def test_a_vulkan_module_agrees_with_numpy(compile_local):
    result = compile_local(MATMUL, "vulkan", pipeline="stock")
    x, weights = (np.random.default_rng(0).random(shape, np.float32) for shape in ((37, 256), (256, 128)))
    np.testing.assert_allclose(vulkan.run(result, x, weights), x @ weights, rtol=1e-5)
    assert result.report.form == report_pb2.INPUT_FORM_PROGRAM
    assert [list(each.shape) for each in result.report.functions[0].arguments] == [[-1, 256], [256, 128]]
    assert artifact(result, blob_pb2.ARTIFACT_KIND_SPIRV).data in vmfb(result)


def test_a_stock_dispatch_has_the_bytes_of_iree_compile_and_keeps_its_symbol(compile_local):
    result = compile_local(DISPATCH, "gfx942", pipeline="stock")
    expected = native(DISPATCH, "gfx942", "--compile-mode=hal-executable", "--iree-rocm-container-type=hsaco")
    assert [(each.name, each.data) for each in result.artifacts] == [("scale.hsaco", expected)]
    assert [each.name for each in result.kernels] == ["double"]
    assert result.report.form == report_pb2.INPUT_FORM_EXECUTABLE_SOURCE


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: iree("iree-opt", text, "--emit-bytecode"),
        lambda text: iree("iree-opt", text, "--mlir-print-op-generic", "--mlir-print-debuginfo"),
        lambda text: text.replace("source public", "source private"),
    ],
    ids=["byte-order mark", "crlf", "bytecode", "generic", "private"],
)
def test_the_way_a_dispatch_is_saved_does_not_change_its_kernel(split, save):
    expected = split(DISPATCH).steps
    assert len(expected) == 1
    assert split(save(DISPATCH)).steps == expected


def test_a_symbol_that_is_no_file_name_does_not_become_one(compile_local):
    result = compile_local(DISPATCH.replace("@scale", '@"../a/b c"'), "gfx942")
    assert [each.name[:9] for each in result.artifacts] == ["_._a_b_c_"]
    assert [each.name for each in result.kernels] == ["double"]


def test_a_program_can_call_a_hand_written_kernel(compile_local):
    result = compile_local(CALLS_A_KERNEL, "vulkan")
    assert vulkan.run(result, np.zeros(64, np.int32), 96).tolist() == [96] + [0] * 63
    assert [each.name for each in result.kernels] == ["main"]


def test_a_program_with_no_dispatch_gives_a_module(compile_local):
    source = "func.func @main(%a: i32) -> i32 { %b = arith.addi %a, %a : i32\n return %b : i32 }"
    result = compile_local(source, "vulkan")
    assert vulkan.run(result, 21) == 42
    assert not result.kernels


def test_external_parameters_are_listed(split):
    source = """
    util.global private @w = #stream.parameter.named<"model"::"layer.0.größe"> : tensor<4xf32>
    util.global private @b = #stream.parameter.named<"bias"> : tensor<4xf32>
    func.func @main() -> (tensor<4xf32>, tensor<4xf32>) {
      %w = util.global.load @w : tensor<4xf32>
      %b = util.global.load @b : tensor<4xf32>
      return %w, %b : tensor<4xf32>, tensor<4xf32>
    }"""
    found = [(each.scope, each.key, list(each.type.shape)) for each in split(source).plan.report.parameters]
    assert found == [("model", "layer.0.größe", [4]), ("", "bias", [4])]


def test_a_program_that_nobody_can_call_gets_a_warning(split):
    report = split(MATMUL.replace("func.func", "func.func private")).plan.report
    assert [each.code for each in report.warnings] == ["nothing-public"]


def test_a_parse_error_has_its_place_and_the_compiler_version(split):
    failure = split(MATMUL.replace("linalg.matmul", "linalg.matmul_transpose_a")).failure
    assert failure.kind == compile_pb2.FAILURE_KIND_PARSE
    assert "IREE 3." in failure.message
    assert "line 8, column 8" in failure.message


def test_a_source_of_only_comments_is_refused(split):
    assert "no function and no executable" in split("// Nothing.\n").failure.message


@pytest.mark.parametrize("target", ["gfx942", "vulkan"])
def test_an_export_without_a_function_is_named(split, target):
    failure = split((FAULTS / "exe_missing_function.mlir").read_text(), target).failure
    assert failure.kind == compile_pb2.FAILURE_KIND_COMPILE
    assert failure.message.startswith("line 4: the export main ")
    assert "mian" in failure.message
