from hypothesis import given
from hypothesis import strategies as st

from hintfarm.v1.compare_pb2 import PAIRING_FINGERPRINT, PAIRING_NAME, PAIRING_ONLY_KERNEL
from hintfarm_core.comparison.pairing import match_kernels
from tests.client.compare.made_up import compared, failed, kernel, result


def names(baseline, arm):
    return [(old and old.name, new and new.name) for old, new, _ in match_kernels(baseline, arm)]


def test_kernels_pair_by_what_they_compute_whatever_their_names_and_order():
    baseline = [kernel("a", fingerprint="add"), kernel("b", fingerprint="mul")]
    arm = [kernel("a", fingerprint="mul"), kernel("b", fingerprint="add")]
    assert names(baseline, arm) == [("a", "b"), ("b", "a")]
    assert {match.pairing for match in match_kernels(baseline, arm)} == {PAIRING_FINGERPRINT}


def test_dispatches_decide_between_kernels_that_compute_the_same():
    baseline = [
        kernel("a", fingerprint="f", dispatches=["d0"]),
        kernel("b", fingerprint="f", dispatches=["d1"]),
    ]
    arm = [kernel("x", fingerprint="f", dispatches=["d1"]), kernel("y", fingerprint="f", dispatches=["d0"])]
    assert names(baseline, arm) == [("a", "y"), ("b", "x")]


def test_a_shared_kernel_pairs_with_each_that_replaces_it():
    shared = [kernel("a", fingerprint="f", dispatches=["d0", "d1"])]
    apart = [kernel("x", fingerprint="f", dispatches=["d0"]), kernel("y", fingerprint="f", dispatches=["d1"])]
    assert names(shared, apart) == [("a", "x"), ("a", "y")]
    assert names(apart, shared) == [("x", "a"), ("y", "a")]


def test_weaker_evidence_pairs_what_is_left_and_says_so():
    baseline = [kernel("a", dispatches=["d0"]), kernel("b", dispatches=["d1"])]
    arm = [kernel("x", dispatches=["d0"]), kernel("y", dispatches=["d2"])]
    assert names(baseline, arm) == [("a", "x"), ("b", None), (None, "y")]
    assert match_kernels(baseline, arm)[0].pairing == PAIRING_NAME
    assert [match.pairing for match in match_kernels(baseline[1:], arm[1:])] == [PAIRING_ONLY_KERNEL]


def test_a_name_does_not_join_a_new_kernel_to_one_that_has_its_counterpart():
    baseline = [kernel("a", fingerprint="f", dispatches=["d0"])]
    arm = [kernel("x", fingerprint="g", dispatches=["d0"]), kernel("y", fingerprint="f", dispatches=["d1"])]
    assert names(baseline, arm) == [("a", "y"), (None, "x")]


def test_after_an_edit_a_kernel_pairs_by_its_operation_only_in_its_own_place():
    def named(*stems):
        return [kernel(f"{stem}_{number:010x}") for stem, number in stems]

    old = named(("matmul_8x8", 1), ("softmax_8", 2), ("elementwise_8", 3), ("reduction_8", 4))
    new = named(("elementwise_4", 5), ("matmul_8x16", 6), ("softmax_8", 2), ("reduction_8", 7))
    pairs = [
        [side and side.name[:-11] for side in each[:2]] for each in match_kernels(old, new, is_edit=True)
    ]
    assert pairs == [
        ["matmul_8x8", "matmul_8x16"],
        ["softmax_8", "softmax_8"],
        ["reduction_8", "reduction_8"],
        ["elementwise_8", None],
        [None, "elementwise_4"],
    ]


KERNELS = st.lists(
    st.tuples(st.sampled_from(["", "f", "g"]), st.sets(st.sampled_from("pqr"))), max_size=5
).map(
    lambda drawn: [
        kernel(f"k{n}", fingerprint=fingerprint, dispatches=sorted(dispatches))
        for n, (fingerprint, dispatches) in enumerate(drawn)
    ]
)


@given(KERNELS, KERNELS)
def test_no_kernel_is_dropped(baseline, arm):
    pairs = names(baseline, arm)
    assert {old for old, _ in pairs} - {None} == {each.name for each in baseline}
    assert {new for _, new in pairs} - {None} == {each.name for each in arm}


@given(KERNELS)
def test_an_arm_pairs_with_itself_one_to_one(kernels):
    assert sorted(names(kernels, kernels)) == [(each.name, each.name) for each in kernels]


def test_a_failed_arm_keeps_its_cause_and_leaves_the_other_arms_kernels_listed():
    comparison = compared([result(kernel()), failed("no"), result(kernel())])
    assert [row.failure.message for row in comparison.results] == ["", "no", ""]
    assert [(arm.pairs, arm.only_in_baseline) for arm in comparison.summaries] == [(0, 1), (1, 0)]
