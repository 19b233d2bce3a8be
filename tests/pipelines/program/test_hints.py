import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hintfarm.v1 import compile_pb2
from hintfarm.v1 import kernel_report_pb2 as kernel_report
from hintfarm.v1.kernel_report_pb2 import Range
from hintfarm_core.ranges import UNBOUNDED, Interval, union
from tests.pipelines.program.sources import DISPATCH, FAULTS, MATMUL, TORCH, layers
from tests.support import vulkan

REMAINDER = (FAULTS / "wrong_rem_udiv.mlir").read_text()
SCALARS = """
func.func @main(%wide: i64, %word: i32, %byte: i8) -> i32 { return %word : i32 }
func.func @branch(%taken: i32, %n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %is_taken = arith.cmpi ne, %taken, %zero : i32
  %r = scf.if %is_taken -> i32 {
    %small = util.assume.int %n<umax = 9> : i32
    scf.yield %small : i32
  } else {
    scf.yield %n : i32
  }
  return %r : i32
}
"""
STABLEHLO = "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> { %y = stablehlo.tanh %x : tensor<?xf32>\n return %y : tensor<?xf32> }"  # noqa: E501
TOSA = STABLEHLO.replace("stablehlo.tanh %x :", "tosa.tanh %x : (tensor<?xf32>) ->")
ONNX = """
!t = !torch.vtensor<[?],f32>
func.func @main(%x: !t) -> !t attributes {torch.onnx_meta.opset_version = 17 : si64} {
  %y = torch.operator "onnx.Tanh"(%x) : (!t) -> !t
  return %y : !t
}
"""


def only_hint(plan):
    (hint,) = plan.kernels[0].exports[0].hints
    return hint


@pytest.mark.parametrize(
    "source", [MATMUL, STABLEHLO, TOSA, ONNX], ids=["linalg", "stablehlo", "tosa", "onnx"]
)
def test_a_hint_on_an_input_reaches_the_kernel(split, source):
    done = split(source, hints=["dim0=32..512", "main:arg0.dim0=%32"])
    assert "<umin = 32, umax = 512, udiv = 32>" in done.dispatches[0]
    assert only_hint(done.plan).origin == kernel_report.HINT_ORIGIN_CALLER
    (listed,) = done.plan.report.input_hints
    assert (listed.function, listed.argument, listed.dimension, listed.guarded) == ("main", 0, 0, True)


def test_a_callers_hint_is_intersected_with_the_sources(compile_local):
    result = compile_local(
        layers(0, hint="umin = 16, umax = 640, udiv = 16"), "gfx942", hints=["dim0=..500%6"]
    )
    hint = next(
        each for each in result.report.kernels[0].hints if each.origin == kernel_report.HINT_ORIGIN_CALLER
    )
    assert (hint.range.multiple, hint.position.line) == (48, 4)
    assert hint.range.min <= 48 and 480 <= hint.range.max <= 500
    assert [(each.origin, each.position.line) for each in result.report.input_hints] == [
        (kernel_report.HINT_ORIGIN_CALLER, 0),
        (kernel_report.HINT_ORIGIN_SOURCE, 4),
    ]


def test_a_hint_on_a_push_constant_is_intersected_with_the_sources(split):
    own = only_hint(split(DISPATCH).plan)
    assert (own.origin, own.position.line) == (kernel_report.HINT_ORIGIN_SOURCE, 21)
    done = split(DISPATCH, hints=["double:const0=1000..100000%96"])
    assert "<umin = 1000, umax = 65536, udiv = 192>" in done.dispatches[0]
    assert only_hint(done.plan).origin == kernel_report.HINT_ORIGIN_CALLER


def test_a_hint_of_one_value_is_still_there_for_the_kernel_step(split):
    source = DISPATCH.replace("umax = 65536", "umax = 64")
    assert "<umin = 64, umax = 64, udiv = 64>" in split(source).dispatches[0]
    assert "no value keeps both" in split(source, hints=["const0=128"]).failure.message


def test_a_64_bit_value_takes_its_low_words_hint_only_when_its_high_word_is_zero(split):
    (dump,) = split(STABLEHLO).dispatches
    for hints, maximum, origin in (
        (["const0=..512"], 2**53 - 1, kernel_report.HINT_ORIGIN_SOURCE),
        (["const0=..512", "const1=0"], 512, kernel_report.HINT_ORIGIN_CALLER),
    ):
        planned = split(dump, hints=hints).plan.kernels[0].exports[0].hints
        assert [(each.range.max, each.origin) for each in planned if len(each.constants) == 2] == [
            (maximum, origin)
        ]


def test_a_push_constant_without_a_hint_gets_one(compile_local):
    source = DISPATCH.replace("ordinal %hinted", "ordinal %raw").replace("%hinted =", "// ")
    (hint,) = compile_local(source, "gfx942", hints=["const0=64..128%64"]).report.kernels[0].hints
    assert (list(hint.constants), hint.range) == ([0], Range(min=64, max=128, multiple=64))
    assert (hint.origin, hint.fate) == (kernel_report.HINT_ORIGIN_CALLER, kernel_report.HINT_FATE_DELIVERED)


@pytest.mark.parametrize(
    ("source", "hints", "cause"),
    [
        (
            MATMUL,
            ["dim1=%4"],
            "names nothing: the dynamic dimensions and integer scalars of main are arg0.dim0",
        ),
        (MATMUL, ["arg7.dim0=4"], "names nothing"),
        (MATMUL, ["arg0=4"], "names nothing"),
        (MATMUL, ["mian:dim0=4"], "the public functions are main"),
        (MATMUL, ["const0=4"], "the source is a program"),
        (MATMUL, ["dim0=1..8", "arg0.dim0=%16"], "no multiple of 16 lies in 1..8"),
        (REMAINDER, ["dim0=1..15"], "line 5: no value keeps both the hint dim0=1..15 and the source's %16"),
        (SCALARS, ["main:arg2=..256"], "256 does not fit in 8 bits"),
        (DISPATCH, ["dim0=64"], "double reads const0"),
        (DISPATCH, ["const1=64"], "double reads const0"),
        (DISPATCH, ["const0=..4294967296"], "does not fit in 32 bits"),
        (DISPATCH, ["const0=1..63"], "line 21: no value keeps both"),
        (SCALARS.replace("umax = 9", "umax = 4294967296"), [], "line 7: the hint"),
        (
            TORCH.replace("min_val = 4", "min_val = 65"),
            [],
            'line 4: the hint torch.symbolic_int "s" is wrong',
        ),
        ((FAULTS / "hint_min_above_max.mlir").read_text(), [], "line 5: the hint <umin = 4096, umax = 16>"),
        (
            (FAULTS / "hint_udiv_above_umax.mlir").read_text(),
            [],
            "line 6: the hint <umin = 1, umax = 100, udiv = 128>",
        ),
        (
            (FAULTS / "hint_udiv_zero.mlir").read_text(),
            [],
            "line 6: the hint <umin = 16, umax = 4096, udiv = 0>",
        ),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_hint_fails_with_its_cause(split, source, hints, cause):
    failure = split(source, hints=hints).failure
    assert failure.kind == compile_pb2.FAILURE_KIND_HINT
    assert cause in failure.message


@pytest.mark.parametrize(
    "flags", [[], ["--iree-opt-level=O3", "--iree-opt-strip-assertions"]], ids=["O0", "O3"]
)
def test_a_broken_hint_of_the_source_fails_the_call(compile_local, flags):
    call = vulkan.load(compile_local(REMAINDER, "vulkan", flags=flags))
    assert call(np.ones(32, np.int32)).tolist() == [0] * 32
    with pytest.raises(ValueError, match=r"broken hint %16 on main:arg0.dim0 \(line 5 of the source\)"):
        call(np.ones(20, np.int32))


def test_without_guards_a_broken_hint_is_not_noticed(compile_local):
    result = compile_local(REMAINDER, "vulkan", no_guards=True)
    assert vulkan.run(result, np.ones(20, np.int32)).tolist() == [0] * 20
    assert [each.guarded for each in result.report.input_hints] == [False]


def test_nohints_strips_a_hint_before_the_front_end_uses_it(compile_local):
    result = compile_local(REMAINDER, "vulkan", pipeline="nohints", hints=["dim0=32"])
    assert vulkan.run(result, np.ones(20, np.int32)).tolist() == [4] * 20
    assert [each.guarded for each in result.report.input_hints] == [False, False]


def test_nohints_lists_a_dispatchs_hints_as_dropped(compile_local):
    (hint,) = compile_local(DISPATCH, "gfx942", pipeline="nohints").report.kernels[0].hints
    assert (hint.fate, hint.range) == (kernel_report.HINT_FATE_DROPPED, Range(min=64, max=65536, multiple=64))
    assert "nohints" in hint.reason


def test_a_union_of_ranges_keeps_zero(compile_local):
    call = vulkan.load(compile_local(FAULTS / "hint_zero_first.mlir", "vulkan"))
    x = np.arange(4, dtype=np.int32)
    assert call(x, 0).tolist() == [7] * 4
    assert call(x, 96).tolist() == x.tolist()
    with pytest.raises(ValueError, match="broken hint 0 or 96 on main:arg1"):
        call(x, 48)


def test_torchs_symbolic_shapes_are_guarded(compile_local):
    result = compile_local(TORCH, "vulkan", hints=["arg2.dim0=%4"])
    call = vulkan.load(result)

    def multiply(left, right):
        return call(np.full(left, 2, np.float32), np.zeros(3, np.int32), np.full(right, 3, np.float32))

    assert multiply(64, 64).tolist() == [6] * 64
    for sizes, message in (
        ((68, 68), r"broken hint 1\.\.64 on main:arg\d.dim0"),
        ((6, 6), "broken hint arg2.dim0=%4"),
        ((8, 12), "is not the size that the source binds it to"),
    ):
        with pytest.raises(ValueError, match=message):
            multiply(*sizes)
    arguments = result.report.functions[0].arguments
    assert [(each.element_type, list(each.shape)) for each in arguments] == [
        ("f32", [-1]),
        ("i32", [3]),
        ("f32", [-1]),
    ]


def test_scalars_are_guarded_as_unsigned_numbers_in_the_function_that_is_named(compile_local):
    hints = ["main:arg0=4294967296..", "main:arg1=..2147483650%5", "arg2=100..200"]
    call = vulkan.load(compile_local(SCALARS, "vulkan", hints=hints))
    kept = (2**32, 2147483650 - 2**32, 200 - 2**8)
    assert call(*kept) == kept[1]
    for place, value in ((0, 2**32 - 1), (1, 6), (1, -1), (2, 99), (2, 201 - 2**8)):
        with pytest.raises(ValueError, match=f"on main:arg{place}"):
            call(*kept[:place], value, *kept[place + 1 :])
    # A hint in a branch binds only the calls that take it.
    assert call(0, 11, function="branch") == 11
    with pytest.raises(ValueError, match=r"broken hint \.\.9 on branch:arg1"):
        call(1, 11, function="branch")


BOUNDS = st.builds(Interval, st.integers(0, 40), st.just(UNBOUNDED) | st.integers(0, 80), st.integers(1, 12))


def members(bounds):
    top = bounds.max if bounds.bounded else 400
    return {each for each in range(bounds.min, top + 1) if each % bounds.multiple == 0}


@given(BOUNDS, BOUNDS)
def test_intersection_is_exact_and_union_loses_nothing(left, right):
    both = left.intersect(right)
    assert members(both) == members(left) & members(right)
    assert bool(both.why_invalid(32)) == (not members(both))
    assert members(union([left, right])) >= members(left) | members(right)
