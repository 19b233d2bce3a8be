import numpy as np
import pytest

from hintfarm import choose_kernel
from hintfarm.v1 import report_pb2
from hintfarm.v1.compile_pb2 import FAILURE_KIND_HINT
from tests.pipelines.program.sources import DISPATCH, MATMUL, TORCH, vmfb
from tests.support.vulkan import load

# Each row's sum times a scalar.
SUMS = """
func.func @main(%x: tensor<?x?xf32>, %scale: i32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x?xf32>
  %empty = tensor.empty(%rows) : tensor<?xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %y = linalg.reduce ins(%x : tensor<?x?xf32>) outs(%init : tensor<?xf32>) dimensions = [1]
    (%value: f32, %sum: f32) {
      %factor = arith.sitofp %scale : i32 to f32
      %scaled = arith.mulf %value, %factor : f32
      %next = arith.addf %scaled, %sum : f32
      linalg.yield %next : f32
    }
  return %y : tensor<?xf32>
}
"""


def weighted(weights):
    """Add a weight, which is first squared, to each row. The square is a constant that IREE hoists."""
    return f"""
util.global private @weights = {weights} : tensor<4096xf32>
func.func @main(%x: tensor<?x4096xf32>) -> tensor<?x4096xf32> {{
  %w = util.global.load @weights : tensor<4096xf32>
  %squares = arith.mulf %w, %w : tensor<4096xf32>
  %y = linalg.generic {{
    indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  }} ins(%squares : tensor<4096xf32>) outs(%x : tensor<?x4096xf32>) {{
  ^bb0(%square: f32, %value: f32):
    %sum = arith.addf %square, %value : f32
    linalg.yield %sum : f32
  }} -> tensor<?x4096xf32>
  return %y : tensor<?x4096xf32>
}}
"""


def fates(report):
    name = report_pb2.PreferenceFate.Name
    return {each.preference: name(each.fate).rpartition("_")[2].lower() for each in report.preferences}


def numbers(*shape):
    return np.random.default_rng(0).integers(-8, 8, shape).astype(np.float32)


@pytest.fixture(scope="module")
def sums(compile_local):
    prefer = ["dim1=%16", "dim0=1 dim1=32", "dim0=3,arg1=2", "dim1=700"]
    return compile_local(SUMS, "vulkan", hints=["dim1=..512"], prefer=prefer)


def test_a_module_is_right_inside_and_outside_each_bucket(sums):
    call = load(sums)
    for rows in (1, 2, 3):
        for columns in (1, 15, 16, 31, 32, 33, 512):
            for scale in (2, -1):
                x = numbers(rows, columns)
                np.testing.assert_array_equal(call(x, scale), x.sum(axis=1) * scale)


def test_hints_are_guarded_in_every_variant(sums):
    call = load(sums)
    for rows, columns in ((2, 528), (3, 513), (2, 513)):
        with pytest.raises(ValueError, match=r"broken hint dim1=\.\.512 on main:arg0\.dim1"):
            call(numbers(rows, columns), 2)


def test_a_hint_whose_guard_always_holds_compiles(compile_local):
    result = compile_local(MATMUL, "vulkan", hints=["dim0=0.."])
    x, weights = numbers(3, 256), numbers(256, 128)
    np.testing.assert_array_equal(load(result)(x, weights), x @ weights)


def test_the_report_gives_each_preference_its_fate_and_its_kernels(sums):
    report = sums.report
    assert fates(report) == {
        "arg1=2,dim0=3": "built",
        "dim0=1,dim1=32": "built",
        "dim1=%16": "built",
        "dim1=700": "unreachable",
    }
    assert [each.shapes for each in report.variants] == ["arg1=2,dim0=3", "dim0=1,dim1=32", "dim1=%16", ""]
    assert [list(each.variants) for each in report.preferences] == [[0], [1], [2], []]
    (warning,) = report.warnings
    assert warning.code == "unused-preference" and "dim1=..512" in warning.message
    kernels = {each.name: each for each in report.kernels}
    _, static, aligned, general = (kernels[each.kernels[-1]] for each in report.variants)
    assert static.constant_count == 1 and list(static.preferred_for) == ["dim0=1,dim1=32"]
    assert any(each.range.multiple == 16 for each in aligned.launch.constraints)
    assert all(each.range.multiple < 16 for each in general.launch.constraints) and not general.preferred_for


def test_a_torch_program_gets_kernels_for_each_bucket(split):
    report = split(TORCH, prefer=["dim0=%8", "dim0=16"]).plan.report
    kernels = {each.shapes: list(each.kernels) for each in report.variants}
    assert list(kernels) == ["dim0=16", "dim0=%8", ""]
    assert len({name for some in kernels.values() for name in some}) == 3


def test_preferences_reuse_the_kernels_of_the_general_and_the_hinted_builds(split):
    def dispatches(**options):
        return set(split(MATMUL, **options).dispatches)

    preferred = dispatches(prefer=["dim0=32,%16"])
    assert preferred == dispatches() | dispatches(hints=["dim0=32"]) | dispatches(hints=["dim0=%16"])
    assert len(preferred) == 3


def test_variants_share_embedded_weights(compile_local):
    weights = np.arange(4096, dtype=np.float32) - 2000
    result = compile_local(weighted(f'dense<"0x{weights.tobytes().hex()}">'), "vulkan", prefer=["dim0=1,2"])
    assert vmfb(result).count((weights * weights).tobytes()) == 1
    call = load(result)
    for rows in (1, 2, 3):
        np.testing.assert_array_equal(call(numbers(rows, 4096)), numbers(rows, 4096) + weights * weights)


def test_variants_share_what_is_computed_from_a_parameter(split):
    plan = split(weighted('#flow.parameter.named<"model"::"w">'), prefer=["dim0=1,2"]).plan
    assert [each.key for each in plan.report.parameters] == ["w"]
    (squaring,) = (
        kernel.exports[0] for kernel in plan.kernels if "initializer" in str(kernel.exports[0].dispatches)
    )
    assert len(squaring.sites) == 1


def test_fates_where_no_variant_is_built(split):
    report = split(TORCH, prefer=["arg0.dim0=8,arg2.dim0=16", "dim0=65", "dim0=..100"]).plan.report
    assert fates(report) == {
        "arg0.dim0=8,arg2.dim0=16": "unreachable",
        "dim0=..100": "promised",
        "dim0=65": "unreachable",
    }
    assert not report.variants and len(report.warnings) == 2
    assert fates(split(MATMUL, prefer=["dim0=8"], pipeline="nohints").plan.report) == {"dim0=8": "dropped"}


@pytest.mark.parametrize(
    ("source", "prefer", "words"),
    [
        (MATMUL, ["dim0=1,dim1=4"], "preference dim1=4 names nothing: the dynamic dimensions"),
        (SUMS, [f"arg1={2**32}"], "does not fit in 32 bits"),
        (SUMS, ["dim0=1,2,3,4", "dim1=1,2,3,4,5"], "20 variants of main, and the limit is 16"),
        (DISPATCH, ["dim0=4"], "preference dim0=4 names nothing: the source is a dispatch"),
    ],
    ids=["static dimension", "too large", "too many", "dispatch"],
)
def test_a_wrong_preference_is_refused(split, source, prefer, words):
    failure = split(source, prefer=prefer).failure
    assert failure.kind == FAILURE_KIND_HINT and words in failure.message


def test_a_dispatch_keeps_its_kernel_and_gains_one_for_each_bucket(compile_local):
    hints = ["double:const0=..8192"]
    plain = compile_local(DISPATCH, "gfx942", hints=hints)
    result = compile_local(DISPATCH, "gfx942", hints=hints, prefer=["const0=%1024,%2048"])
    assert plain.artifacts[0] in result.artifacts
    assert choose_kernel(result.report, "double", [64]).launch == plain.report.kernels[0].launch
    chosen = [choose_kernel(result.report, "double", [length]) for length in (2048, 1024, 1088)]
    assert [each.name for each in chosen] == ["double_preferred1", "double_preferred2", "double"]
    assert chosen[1].launch.constraints[0].range.max == 8192
    assert len({(each.constant_count, str(each.bindings)) for each in chosen}) == 1
