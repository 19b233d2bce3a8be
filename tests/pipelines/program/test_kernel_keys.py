"""A kernel's key is made from its step, so equal steps share a cache entry and unequal ones do not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hintfarm_core.ranges import Interval
from hintfarm_pipelines.hints.widening import offset_class
from tests.pipelines.program.sources import MATMUL, layers

WEIGHTED = """
func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %y = flow.dispatch.region -> (tensor<2xi32>) {
    %w = arith.constant dense_resource<w> : tensor<2xi32>
    %sum = arith.addi %x, %w : tensor<2xi32>
    flow.return %sum : tensor<2xi32>
  }
  return %y : tensor<2xi32>
}
{-# dialect_resources: { builtin: { w: "0x040000000100000002000000" } } #-}
"""


def keys(done):
    assert done.steps, done.failure
    return {step.SerializeToString(deterministic=True) for step in done.steps}


@pytest.fixture(scope="module")
def base(split):
    return split(layers(3))


def test_names_places_and_comments_do_not_change_a_kernel(split, base):
    renamed = layers(3, name="other").replace("%x", "%value").replace("\n", " // A comment.\n\n")
    assert keys(split(f"module @model {{ {renamed} }}")) == keys(base)


def test_a_deeper_model_has_the_same_kernels_under_other_numbers(split, base):
    deeper = split(layers(5))
    assert keys(deeper) == keys(base)
    numbered = [list(each.plan.kernels[2].exports[0].dispatches) for each in (base, deeper)]
    assert numbered == [["main_dispatch_4_map_D_f32"], ["main_dispatch_6_map_D_f32"]]
    hints = deeper.plan.kernels[1].exports[0].hints
    assert [hint.widened_from.max for hint in hints if hint.HasField("widened_from")] == [256, 256]
    assert any("<umin = 0, umax = 2147483584, udiv = 64>" in each for each in deeper.dispatches)


def test_stock_keeps_the_offsets_of_each_call(split):
    shallow, deep = (split(layers(count), pipeline="stock").plan.kernels[1] for count in (3, 5))
    assert shallow.executable != deep.executable


def test_editing_one_operation_changes_one_kernel(split, base):
    edited = split(layers(3, last="math.exp"))
    assert (len(keys(base)), len(keys(edited) - keys(base))) == (3, 1)


def test_a_hint_changes_a_kernel_but_not_its_fingerprint(split, base):
    for other in (split(layers(3), hints=["dim0=%32"]), split(layers(3), "vulkan", pipeline="nohints")):
        assert not keys(other) & keys(base)
        prints = [[each.exports[0].fingerprint for each in done.plan.kernels] for done in (base, other)]
        assert prints[0] == prints[1]
        assert len(set(prints[0])) == 3


def test_only_the_options_that_reach_code_generation_change_a_kernel(split, base):
    assert keys(split(layers(3), no_guards=True, flags=["--iree-hal-memoization=false"])) == keys(base)
    assert not keys(split(layers(3), flags=["--iree-rocm-llvm-slp-vec"])) & keys(base)


def test_weights_inside_a_kernel_change_it(split):
    assert keys(split(WEIGHTED)) != keys(split(WEIGHTED.replace("02000000", "03000000")))


def test_the_slowest_kernel_comes_first_and_names_stay_readable(split):
    done = split(layers(0) + MATMUL.replace("@main", "@dense"))
    assert done.steps[0].label.startswith("matmul_Dx128x256_f32_")
    assert [each.step for each in done.plan.kernels][-1] == 0


@given(
    st.sampled_from([2**10, 2**31, 2**32, 2**53]).flatmap(lambda edge: st.integers(edge - 300, edge + 300)),
    st.integers(1, 300),
)
def test_an_offset_class_holds_the_range_and_keeps_its_threshold_and_alignment(maximum, multiple):
    largest = maximum // multiple * multiple
    wide = offset_class(Interval(multiple, maximum, multiple))
    assert wide.min == 0
    assert wide.max >= largest
    assert multiple % wide.multiple == 0
    assert wide.multiple == min(multiple & -multiple, 64)
    assert all(wide.max < limit for limit in (2**31, 2**32) if maximum < limit)
