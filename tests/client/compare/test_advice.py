from hintfarm.v1.kernel_report_pb2 import LOOP_ACTION_KEPT, LoopReport, Range
from hintfarm.v1.report_pb2 import Function, InputHint, Report, ValueType
from hintfarm_cli.comparison.advice import Advisor, Effect
from hintfarm_core.hintable_inputs import Input, Promises
from hintfarm_core.hints import parse_hint
from tests.client.compare.made_up import kernel

INPUT = ValueType(element_type="f32", tensor=True, shape=[-1, -1])


def model(hints):
    """A compiler whose thresholds are known, so that the weakest hints are too."""
    promises = Promises([], map(parse_hint, hints))
    rows, columns = (promises.at([Input("main", 1, dimension)]) for dimension in (0, 1))
    one_trip = columns.max <= 5000
    kernels = [
        kernel("easy", matrix=columns.multiple >= 8, occupancy=4 if columns.multiple >= 8 else 8),
        kernel("hard", matrix=rows.multiple >= 4 and columns.multiple >= 32),
        kernel("copy", loops=[] if one_trip else [LoopReport(action=LOOP_ACTION_KEPT)]),
    ]
    return Report(functions=[Function(name="main", arguments=[INPUT, INPUT])], kernels=kernels)


def test_each_gain_gets_its_weakest_hints_and_its_costs():
    advisor = Advisor(model([]), model, max_tries=32)
    found = advisor.advise()
    assert [advice.hints for advice in found] == [["dim0=%4", "dim1=%32"], ["dim1=%8"], ["dim1=..4096"]]
    assert found[1][1:] == ([Effect("matrix_cores", "easy")], [Effect("occupancy", "easy")])
    assert advisor.tries < 20
    assert not advisor.cut_short


def test_inputs_can_be_tried_apart():
    found = Advisor(model([]), model, max_tries=64, each_input=True).advise()
    assert ["arg1.dim1=%8"] in [advice.hints for advice in found]


def test_no_advice_contradicts_what_is_already_promised():
    baseline = model([])
    baseline.input_hints.append(
        InputHint(function="main", argument=0, dimension=0, range=Range(min=1, max=3))
    )
    assert [advice.hints for advice in Advisor(baseline, model, 32).advise()] == [
        ["dim1=%8"],
        ["dim1=..4096"],
    ]


def test_the_search_goes_on_below_hints_that_do_not_compile():
    advisor = Advisor(model([]), lambda hints: None if "dim1=%128" in hints else model(hints), 32)
    assert ["dim1=%8"] in [advice.hints for advice in advisor.advise()]
    assert advisor.failed_tries == 1


def test_a_search_that_runs_out_of_tries_says_so_and_gives_only_what_it_saw():
    advisor = Advisor(model([]), model, max_tries=1)
    assert [advice.hints for advice in advisor.advise()] == [["dim0=%128", "dim1=%128"]]
    assert (advisor.tries, advisor.cut_short) == (1, True)
