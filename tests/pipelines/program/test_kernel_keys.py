"""A kernel's key is made from its step, so equal steps share a cache entry and unequal ones do not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hintfarm_pipelines.program.assumptions import Bounds
from hintfarm_pipelines.program.widening import offset_class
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


def test_a_dispatchs_number_does_not_change_its_kernel(split):
    first = "func.func @a(%x: tensor<4xf32>) -> tensor<4xf32> { %y = math.exp %x : tensor<4xf32>\n"
    alone = split(first + "return %y : tensor<4xf32> }")
    second = split(
        "func.func @b(%i: tensor<8xi32>, %x: tensor<4xf32>) -> (tensor<8xi32>, tensor<4xf32>) {\n"
        "%j = arith.muli %i, %i : tensor<8xi32>\n%y = math.exp %x : tensor<4xf32>\n"
        "return %j, %y : tensor<8xi32>, tensor<4xf32> }"
    )
    assert keys(alone) < keys(second)
    assert "b_dispatch_1_elementwise_4_f32" in second.plan.kernels[1].exports[0].dispatches


def test_a_deeper_model_shares_its_repeated_kernel_and_the_report_shows_how(split, base):
    deeper = split(layers(6))
    assert deeper.plan.kernels[1].executable == base.plan.kernels[1].executable
    assert len(keys(deeper) & keys(base)) >= 2
    exact = [
        [hint.widened_from for hint in each.plan.kernels[1].exports[0].hints if hint.HasField("widened_from")]
        for each in (base, deeper)
    ]
    assert exact[0] and exact[0] != exact[1]


def test_stock_keeps_the_offsets_of_each_call(split):
    shallow, deep = (split(layers(count), pipeline="stock").plan.kernels[1] for count in (3, 6))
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
    assert not keys(split(layers(3), flags=["--iree-llvmgpu-enable-prefetch"])) & keys(base)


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
    wide = offset_class(Bounds(multiple, maximum, multiple))
    assert wide.minimum == 0
    assert wide.maximum is None or wide.maximum >= largest
    assert multiple % wide.multiple == 0
    assert wide.multiple == min(multiple & -multiple, 64)
    assert all(wide.maximum < limit for limit in (2**31, 2**32) if maximum < limit)
