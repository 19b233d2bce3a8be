import pytest

from hintfarm.v1.kernel_report_pb2 import HINT_FATE_DELIVERED, HINT_FATE_DROPPED, HINT_FATE_FOLDED, HintReport
from hintfarm_core.errors import RequestError
from tests.client.compare.made_up import compared, kernel, of_pairs, result


def summary(comparison, metric):
    return next(row for row in comparison.summaries[0].metrics if row.metric == metric)


def changes(field, *pairs, **settings):
    return of_pairs(*((kernel(**{field: old}), kernel(**{field: new})) for old, new in pairs), **settings)


def violations(gate, *pairs, **settings):
    return [row.message for row in of_pairs(*pairs, fail_on=[gate], **settings).violations]


def test_the_statistics_of_a_known_set():
    row = summary(changes("vgprs", (100, 50), (40, 40), (10, 20), (20, 80), (8, 2)), "vgprs")
    spread = row.percent
    assert (row.lower, row.same, row.higher, row.baseline_total, row.total) == (2, 1, 2, 178, 192)
    assert (spread.count, spread.mean, spread.deviation) == (5, 55, pytest.approx(23_250**0.5))
    assert [spread.min, spread.lower_quartile, spread.median, spread.upper_quartile, spread.max] == [
        -75,
        -50,
        0,
        100,
        300,
    ]
    assert row.geomean_percent == pytest.approx(0, abs=1e-9)
    assert [win.source for win in row.wins] == [4, 0]
    assert [loss.source for loss in row.losses] == [3, 2]


def test_more_occupancy_is_a_win():
    row = summary(changes("occupancy", (4, 8)), "occupancy")
    assert (len(row.wins), len(row.losses), row.geomean_percent) == (1, 0, pytest.approx(100))


def test_zeros_are_counted_apart_and_never_divided_by():
    comparison = changes("vgpr_spills", (0, 7), (5, 0), (0, 0), (2, 8))
    row = summary(comparison, "spills")
    assert (row.from_zero, row.to_zero, row.percent.count, row.percent.min) == (1, 1, 3, -100)
    assert row.geomean_percent == pytest.approx(100)
    assert [(loss.source, loss.change.HasField("percent")) for loss in row.losses] == [(0, False), (3, True)]
    assert not summary(changes("vgpr_spills", (0, 7)), "spills").HasField("geomean_percent")


def test_small_kernels_are_listed_and_left_out_of_the_statistics():
    comparison = changes("instructions", (10, 90), (200, 100), min_instructions=50)
    assert [pair.small for pair in comparison.pairs] == [True, False]
    assert summary(comparison, "instructions").percent.max == -50


def test_across_backends_only_what_means_the_same_is_subtracted():
    amd = kernel(lds_bytes=1024, classes={"memory": 4})
    vulkan = kernel(spirv=True, instructions=300, workgroup_memory_bytes=512, classes={"memory": 9})
    rows = {row.metric: row for row in of_pairs((amd, vulkan)).pairs[0].changes}
    assert rows["lds_bytes"].delta == -512
    assert (rows["instructions"].baseline, rows["instructions"].value) == (100, 300)
    assert not any(
        rows[name].HasField("delta") for name in ("instructions", "code_size", "vgprs", "mix.memory")
    )


def test_a_class_of_instructions_that_one_side_lacks_counts_as_none():
    comparison = of_pairs((kernel(classes={"lds": 4}), kernel(classes={"matrix": 2})))
    assert (summary(comparison, "mix.lds").total, summary(comparison, "mix.matrix").from_zero) == (0, 1)


@pytest.mark.parametrize(
    ("gate", "new", "expected"),
    [
        ("spills", {"sgpr_spills": 3}, ["spills 0 → 3"]),
        ("spills=500%", {"vgpr_spills": 1}, ["spills 0 → 1"]),
        ("spills=3", {"vgpr_spills": 3}, []),
        ("occupancy", {"occupancy": 4}, ["occupancy 8 → 4 (-50.0%)"]),
        ("occupancy", {"occupancy": 10}, []),
        ("vgprs=25%", {"vgprs": 40}, []),
        (" VGPRs = 25% ", {"vgprs": 41}, ["VGPRs 32 → 41 (+28.1%)"]),
        ("binary", {"sgprs": 1}, ["the binaries differ"]),
        ("binary", {}, []),
    ],
)
def test_a_gate_trips_only_past_its_threshold(gate, new, expected):
    assert violations(gate, (kernel(), kernel(**new))) == expected


def test_another_name_alone_does_not_make_binaries_differ():
    assert violations("binary", (kernel("a"), kernel("b"))) == []


def test_a_gate_on_the_geometric_mean_lets_wins_pay_for_losses_but_not_for_a_rise_from_zero():
    pairs = (kernel(), kernel(vgprs=64, vgpr_spills=1)), (kernel(), kernel(vgprs=18))
    assert violations("geomean:vgprs=7%", *pairs) == []
    assert violations("geomean:vgprs=6%", *pairs) == ["the geometric mean of VGPRs is +6.1%"]
    assert violations("geomean:spills=50%", *pairs) == ["spills worsened from or to 0 in 1 of the pairs"]


def test_a_gate_that_could_check_nothing_does_not_pass():
    pair = kernel(spirv=True), kernel(spirv=True)
    assert violations("spills", pair) == ["nothing was checked: no pair has spills"]


def test_a_new_kernel_cannot_bring_spills_past_the_gate():
    results = [result(kernel()), result(kernel(), kernel("new", vgpr_spills=9))]
    found = compared(results, fail_on=["spills", "unpaired"]).violations
    assert [(row.gate, row.kernel) for row in found] == [("spills", "new"), ("unpaired", "new")]


def hinted(*fates, **fields):
    return kernel(hints=[HintReport(constants=[n], fate=fate) for n, fate in enumerate(fates)], **fields)


def test_a_hint_is_lost_when_it_no_longer_arrives_even_if_another_now_does():
    old = hinted(HINT_FATE_DELIVERED, HINT_FATE_DROPPED)
    assert violations("lost-hint", (old, hinted(HINT_FATE_DROPPED, HINT_FATE_DELIVERED))) == [
        "the backend no longer gets the hint on const0"
    ]
    assert violations("lost-hint", (old, hinted(HINT_FATE_FOLDED, HINT_FATE_DROPPED))) == []


def test_with_other_constants_the_counts_tell_whether_a_hint_is_lost():
    old = hinted(HINT_FATE_DELIVERED)
    assert violations("lost-hint", (old, hinted(constant_count=0))) == []
    assert len(violations("lost-hint", (old, hinted(HINT_FATE_DROPPED, constant_count=3)))) == 1


@pytest.mark.parametrize(
    "gate", ["", "spill", "vgprs>5", "vgprs=-1", "matrix_instructions", "geomean:vgprs=5"]
)
def test_a_wrong_gate_is_refused(gate):
    with pytest.raises(RequestError, match="gate"):
        violations(gate, (kernel(), kernel()))
