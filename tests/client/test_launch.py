import numpy as np
import pytest

from hintfarm import RequestError, check_launch, workgroup_count
from hintfarm.v1.kernel_report_pb2 import KernelReport

ONE = {"op": "literal", "value": 1}


def kernel(x):
    """const0 is 32..512%32; const1 and const2 are one value of at least 2^32."""
    constraints = [
        {"constants": [0], "range": {"min": 32, "max": 512, "multiple": 32}},
        {"constants": [1, 2], "range": {"min": 2**32}},
    ]
    launch = {"constraints": constraints, "workgroup_count": [x, ONE, ONE], "workload": [{"op": "constant"}]}
    return KernelReport(name="k", constant_count=3, launch=launch)


def of_workload(op, number):
    return {"op": op, "operands": [{"op": "workload"}, {"op": "literal", "value": number}]}


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ([0, 0, 1], r"0 breaks the hint const0=32\.\.512%32"),
        ([40, 0, 1], "40 breaks"),
        ([544, 0, 1], "544 breaks"),
        ([32, 2**32 - 1, 0], r"4294967295 breaks the hint const1=4294967296\.\. \(with const2"),
        ([32, 0], "takes 3 push constants, not 2"),
        ([32, -1, 1], "const1 is -1"),
        ([32, 2**32, 1], "a 64-bit value takes two"),
    ],
)
def test_wrong_constants_are_refused_with_their_cause(constants, message):
    for check in (check_launch, workgroup_count):
        with pytest.raises(RequestError, match=message):
            check(kernel(ONE), constants)


@pytest.mark.parametrize(
    ("op", "count"),
    [
        ("add", 106),
        ("sub", 86),
        ("mul", 960),
        ("floordiv", 9),
        ("ceildiv", 10),
        ("mod", 6),
        ("min", 10),
        ("max", 96),
    ],
)
def test_each_operator_is_evaluated(op, count):
    assert workgroup_count(kernel(of_workload(op, 10)), [96, 0, 1]) == (count, 1, 1)


def test_numpy_words_do_not_overflow():
    constants = np.array([512, 0, 1], np.uint32)
    assert workgroup_count(kernel(of_workload("mul", 2**31)), constants) == (2**40, 1, 1)


def test_a_given_workload_is_used_and_must_be_whole():
    assert workgroup_count(kernel(of_workload("add", 1)), [32, 0, 1], [7]) == (8, 1, 1)
    with pytest.raises(RequestError, match="workload of 1 values, not 2"):
        workgroup_count(kernel(ONE), [32, 0, 1], [7, 7])


@pytest.mark.parametrize(
    ("op", "message"), [("floordiv", "divides by zero"), ("power", "does not know 'power'")]
)
def test_a_count_that_cannot_be_evaluated_is_refused(op, message):
    with pytest.raises(RequestError, match=message):
        workgroup_count(kernel(of_workload(op, 0)), [32, 0, 1])
