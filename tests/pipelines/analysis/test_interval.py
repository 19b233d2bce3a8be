import operator
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hintfarm_core.ranges import Interval
from tests.pipelines.analysis.strategies import EDGES, intervals, members


@given(st.sampled_from(EDGES), st.integers(-20, 20), st.integers(-20, 20), st.integers(1, 12))
def test_between_holds_exactly_the_multiples(edge, low, high, multiple):
    expected = [each for each in range(edge + low, edge + high + 1) if each % multiple == 0]
    found = Interval.between(edge + low, edge + high, multiple)
    assert (list(members(found)) if found else []) == expected


@pytest.mark.parametrize("operation", [operator.add, operator.mul])
@given(a=intervals(), b=intervals())
def test_sums_and_products_hold_every_result_and_no_wider_bounds(operation, a, b):
    results = [operation(x, y) for x, y in product(members(a), members(b))]
    found = operation(a, b)
    assert all(each in found for each in results)
    assert (found.min, found.max) == (min(results), max(results))


@pytest.mark.parametrize("operation", [operator.floordiv, operator.mod])
@given(a=intervals(), b=intervals(least=1))
def test_quotients_and_remainders_hold_every_result(operation, a, b):
    found = operation(a, b)
    assert all(operation(x, y) in found for x, y in product(members(a), members(b)))


@given(st.sampled_from(EDGES).flatmap(lambda edge: st.tuples(intervals([edge]), intervals([edge]))))
def test_intersection_is_exact_and_union_holds_both(pair):
    a, b = pair
    assert set(members(a & b) if a & b else ()) == set(members(a)) & set(members(b))
    assert all(each in a | b for each in (*members(a), *members(b)))


@given(intervals(), st.sampled_from([Interval.signed(32), Interval.unsigned(32), Interval.unsigned(64)]))
def test_wrapping_holds_what_the_machine_integer_would(values, window):
    size = window.max - window.min + 1
    assert all((each - window.min) % size + window.min in values.wrapped(window) for each in members(values))


def test_a_union_with_zero_keeps_both_zero_and_the_divisor():
    assert Interval.of(0) | Interval.of(96) == Interval(0, 96, 96)
