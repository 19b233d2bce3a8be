from pathlib import Path

import pytest

from tests.pipelines.report.sources import dispatch, matmul, only_kernel, warnings_of

ROOT = Path(__file__).parents[3]
BACKENDS = pytest.mark.parametrize("target", ["gfx942", "vulkan-rdna3"])
ADVISED_HINTS = pytest.mark.parametrize(
    ("target", "advice", "values"),
    [("gfx942", "multiple of 16", "%16"), ("vulkan-rdna3", "one value", "128")],
)


def test_arguments_are_listed(compile_local):
    kernel = only_kernel(compile_local(ROOT / "examples/dispatch.mlir", "gfx942"))
    assert [(each.ordinal, each.read_only) for each in kernel.bindings] == [(0, True), (1, False)]
    assert (kernel.constant_count, kernel.contraction, kernel.subgroup_size) == (1, False, 64)


@BACKENDS
def test_overflow_flags_are_counted_each_by_itself(compile_local, target):
    body = """
      %a = arith.addi %w0, %w1 overflow<nsw> : i32
      %b = arith.addi %a, %w2 overflow<nsw> : i32
      %c = arith.addi %b, %w0 : i32
      %d = arith.addi %c, %w1 overflow<nuw> : i32
      %result = arith.muli %d, %w2 overflow<nsw, nuw> : i32"""
    flags = only_kernel(compile_local(dispatch(body), target)).flags
    assert (flags.nsw, flags.nuw) == (3, 2)


@BACKENDS
def test_the_code_hash_ignores_the_name_and_nothing_else(compile_local, target):
    def code_hash(name, operation):
        source = dispatch(f"%result = arith.{operation} %w0, %w1 : i32").replace("@main", f"@{name}")
        return only_kernel(compile_local(source, target)).code_sha256

    assert code_hash("a", "addi") == code_hash("a_long_name" * 15, "addi") != code_hash("a", "subi")


def test_a_spill_is_a_warning(compile_local):
    kernel = only_kernel(compile_local(ROOT / "tests/fixtures/faults/spill_tuned_matmul.mlir", "gfx942"))
    assert kernel.rocdl.vgpr_spills > 0
    assert kernel.rocdl.scratch_bytes > 0
    assert f"{kernel.rocdl.vgpr_spills} VGPRs" in warnings_of(kernel)["spill"]


@ADVISED_HINTS
def test_a_matmul_off_the_matrix_cores_names_the_dimension_that_needs_a_hint(
    compile_local, target, advice, values
):
    # On AMD, a fast path needs no hint.
    pipeline = "nofastpaths" if target == "gfx942" else "ranges"
    plain = only_kernel(compile_local(matmul("?"), target, pipeline=pipeline))
    assert (plain.contraction, plain.instructions.matrix) == (True, 0)
    assert "dimension M (const0) has no divisor" in warnings_of(plain)["no-matrix-cores"]
    assert advice in warnings_of(plain)["no-matrix-cores"]
    for kernel in compile_local(
        matmul("?"), target, pipeline=pipeline, hints=[f"arg0.dim0={values}"]
    ).report.kernels:
        assert kernel.instructions.matrix > 0
        assert "no-matrix-cores" not in warnings_of(kernel)


def test_only_the_dimension_whose_divisor_falls_short_is_blamed(compile_local):
    hints = ["arg0.dim0=%64", "arg0.dim1=%2", "arg1.dim0=%2"]
    result = compile_local(matmul("?", k="?"), "gfx942", hints=hints, pipeline="nofastpaths")
    message = warnings_of(only_kernel(result))["no-matrix-cores"]
    assert "dimension K (const" in message
    assert "only known to be a multiple of 2" in message
    assert "dimension M" not in message


@pytest.mark.parametrize("target", ["vulkan", "gfx1100"])
def test_a_type_without_matrix_instructions_gets_no_warning(compile_local, target):
    kernel = only_kernel(compile_local(matmul("?", element="f32"), target))
    assert (kernel.contraction, kernel.instructions.matrix) == (True, 0)
    assert "no-matrix-cores" not in warnings_of(kernel)


def widening(bits, extension, source="64x256", result="64x256", reads="i, j"):
    loops = ["i", "j", "k"][: result.count("x") + 1]
    domain, narrow, wide = ", ".join(loops), f"tensor<{source}xi{bits}>", f"tensor<{result}xi32>"
    iterators = ", ".join(['"parallel"'] * len(loops))
    return f"""
func.func @main(%narrow: {narrow}, %wide: {wide}) -> {wide} {{
  %result = linalg.generic {{
    indexing_maps = [affine_map<({domain}) -> ({reads})>, affine_map<({domain}) -> ({domain})>],
    iterator_types = [{iterators}]
  }} ins(%narrow : {narrow}) outs(%wide : {wide}) {{
  ^bb0(%value: i{bits}, %unused: i32):
    %extended = arith.{extension} %value : i{bits} to i32
    linalg.yield %extended : i32
  }} -> {wide}
  return %result : {wide}
}}"""


@BACKENDS
@pytest.mark.parametrize("shapes", [(), ("64x256", "64x64x256", "j, k")], ids=["plain", "broadcast"])
@pytest.mark.parametrize(("bits", "extension"), [(4, "extui"), (4, "extsi"), (2, "extui"), (2, "extsi")])
def test_sub_byte_vectors_are_widened_by_shifts_and_shuffles(compile_local, target, shapes, bits, extension):
    result = compile_local(widening(bits, extension, *shapes), target, intermediates=True)
    kernel = only_kernel(result)
    (found,) = kernel.narrow_extensions
    assert (found.bits, found.signed, found.scalarized) == (bits, extension == "extsi", False)
    assert "scalarized-extension" not in warnings_of(kernel)
    emitted = next(each.data for each in result.artifacts if each.name.endswith(".mlir")).decode()
    shifts = (
        ("llvm.lshr", "llvm.ashr") if target == "gfx942" else ("ShiftRightLogical", "ShiftRightArithmetic")
    )
    # On Vulkan each element is shifted out of its word.
    assert ("llvm.shufflevector" in emitted) == (target == "gfx942")
    assert shifts[found.signed] in emitted
    assert f"xi{bits}>" not in emitted


@ADVISED_HINTS
def test_a_dynamic_row_is_scalarized_until_it_is_hinted(compile_local, target, advice, values):
    source = widening(4, "extsi", "?", "?", "i")
    plain = only_kernel(compile_local(source, target))
    assert [each.scalarized for each in plain.narrow_extensions] == [True]
    assert advice in warnings_of(plain)["scalarized-extension"]
    hinted = only_kernel(compile_local(source, target, hints=[f"dim0={values}"]))
    assert [each.scalarized for each in hinted.narrow_extensions] == [False]
