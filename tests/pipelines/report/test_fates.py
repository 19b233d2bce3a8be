import pytest

from hintfarm.v1.kernel_report_pb2 import AnnotationKind, HintFate
from tests.pipelines.report.sources import dispatch, only_kernel, warnings_of

ASSUME = "vulkan-rdna3+assume"
PLAIN = "%result = util.assume.int %w1<umin = 32, umax = 4096, udiv = 32> : i32"
ONE_SIDED = "%result = util.assume.int %w1<umin = 32> : i32"
TWO_USES = """
  %hinted = util.assume.int %w1<umin = 32, umax = 4096> : i32
  %result = arith.muli %hinted, %w1 : i32"""
WIDE = """
  %c32 = arith.constant 32 : i64
  %low = arith.extui %w1 : i32 to i64
  %word = arith.extui %w2 : i32 to i64
  %high = arith.shli %word, %c32 : i64
  %wide = arith.ori %low, %high : i64
  %hinted = util.assume.int %wide<umin = 64, umax = 17179869184, udiv = 64> : i64
  %c3 = arith.constant 3 : i64
  %shifted = arith.shrui %hinted, %c3 : i64
  %result = arith.trunci %shifted : i64 to i32"""
COMPUTED = """
  %sum = arith.xori %w0, %w1 : i32
  %result = util.assume.int %sum<umin = 5, umax = 77> : i32"""


def only_hint(result):
    (hint,) = only_kernel(result).hints
    return hint


def fate(hint):
    return HintFate.Name(hint.fate).removeprefix("HINT_FATE_")


def annotations(hint):
    return {
        AnnotationKind.Name(each.kind).removeprefix("ANNOTATION_KIND_"): (
            each.range.min,
            each.range.max if each.range.HasField("max") else None,
            each.range.multiple,
        )
        for each in hint.annotations
    }


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("gfx942", {"RANGE": (32, 4096, 0), "LLVM_ASSUME": (0, None, 32)}),
        (ASSUME, {"OP_ASSUME_TRUE": (32, 4096, 32)}),
    ],
)
def test_a_delivered_hint_lists_what_was_emitted(compile_local, target, expected):
    hint = only_hint(compile_local(dispatch(PLAIN), target, pipeline="stock"))
    assert (list(hint.constants), fate(hint), annotations(hint), hint.reason) == (
        [1],
        "DELIVERED",
        expected,
        "",
    )


def test_a_driver_without_the_extension_is_not_told(compile_local):
    hint = only_hint(compile_local(dispatch(PLAIN), "vulkan"))
    assert (fate(hint), annotations(hint)) == ("DROPPED", {})
    assert "vulkan+assume" in hint.reason


@pytest.mark.parametrize(
    ("body", "target", "cause"),
    [
        (ONE_SIDED, "gfx942", "two 32-bit bounds"),
        (TWO_USES, "gfx942", "one, direct use"),
        (TWO_USES, ASSUME, "one, direct use"),
        (WIDE, ASSUME, "passed in two constants"),
    ],
    ids=["one-sided", "two-uses", "two-uses-spirv", "wide-spirv"],
)
def test_what_stock_drops_has_its_cause_and_ranges_delivers_it(compile_local, body, target, cause):
    dropped = only_hint(compile_local(dispatch(body), target, pipeline="stock"))
    assert (fate(dropped), annotations(dropped)) == ("DROPPED", {})
    assert cause in dropped.reason
    delivered = only_hint(compile_local(dispatch(body), target))
    assert (fate(delivered), delivered.reason) == ("DELIVERED", "")


def test_a_hint_that_arrives_in_part_names_the_rest(compile_local):
    body = "%result = util.assume.int %w1<umin = 64, udiv = 32> : i32"
    hint = only_hint(compile_local(dispatch(body), "gfx942", pipeline="stock"))
    assert (fate(hint), annotations(hint)) == ("DELIVERED", {"LLVM_ASSUME": (0, None, 32)})
    assert hint.reason == "its minimum did not arrive"


def test_a_value_in_two_constants_is_read_as_one(compile_local):
    hint = only_hint(compile_local(dispatch(WIDE), "gfx942", pipeline="stock"))
    assert (list(hint.constants), annotations(hint), hint.reason) == (
        [1, 2],
        {"LLVM_ASSUME": (64, 2**34, 64)},
        "",
    )


def test_an_emulated_64_bit_value_is_read_from_its_words(compile_local):
    body = WIDE.replace("17179869184", "65536")
    hint = only_hint(compile_local(dispatch(body), "vulkan+assume"))
    assert (annotations(hint), hint.reason) == ({"OP_ASSUME_TRUE": (64, 65536, 64)}, "")


def test_bounds_above_two_to_the_31_stay_unsigned(compile_local):
    body = "%result = util.assume.int %w1<umin = 3000000000, umax = 4294967295> : i32"
    for target, kind in (("gfx942", "RANGE"), (ASSUME, "OP_ASSUME_TRUE")):
        hint = only_hint(compile_local(dispatch(body), target, pipeline="stock"))
        assert annotations(hint) == {kind: (3_000_000_000, 2**32 - 1, 0)}


def test_a_hint_on_a_computed_value_is_found_by_its_numbers(compile_local):
    hint = only_hint(compile_local(dispatch(COMPUTED), "gfx942"))
    assert (list(hint.constants), annotations(hint)) == ([], {"LLVM_ASSUME": (5, 77, 0)})
    assert fate(only_hint(compile_local(dispatch(COMPUTED), ASSUME, pipeline="stock"))) == "DROPPED"
    assert annotations(only_hint(compile_local(dispatch(COMPUTED), ASSUME))) == {"OP_ASSUME_TRUE": (5, 77, 0)}


@pytest.mark.parametrize("target", ["gfx942", ASSUME])
def test_a_hint_in_a_branch_is_delivered_but_is_no_launch_constraint(compile_local, target):
    body = """
      %small = arith.cmpi ult, %w0, %w2 : i32
      %result = scf.if %small -> i32 {
        %hinted = util.assume.int %w1<umin = 5, umax = 77> : i32
        scf.yield %hinted : i32
      } else {
        scf.yield %w1 : i32
      }"""
    kernel = only_kernel(compile_local(dispatch(body), target))
    assert ([fate(each) for each in kernel.hints], list(kernel.launch.constraints)) == (["DELIVERED"], [])


def test_a_hint_of_one_value_is_folded(compile_local):
    source = dispatch("%result = arith.muli %w1, %w0 : i32")
    hint = only_hint(compile_local(source, "vulkan", hints=["const1=7"]))
    assert (fate(hint), hint.reason) == ("FOLDED", "its one value was compiled in")


def test_stock_warns_of_the_empty_range_that_ranges_mends(compile_local):
    source = dispatch("%result = util.assume.int %w1<umin = 0, umax = 4294967295> : i32")
    stock, ranges = (
        only_kernel(compile_local(source, "gfx942", pipeline=each)) for each in ("stock", "ranges")
    )
    assert "const1" in warnings_of(stock)["empty-range"]
    assert (fate(stock.hints[0]), stock.instructions.classes["memory"]) == ("DROPPED", 0)
    assert "empty-range" not in warnings_of(ranges)
    assert fate(ranges.hints[0]) != "DROPPED"
    assert ranges.instructions.classes["memory"] == 1
