import operator
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from hintfarm_core.ranges import Interval, ceildiv
from hintfarm_pipelines.analysis import terms
from hintfarm_pipelines.analysis.terms import Bound, constant, highest, lowest, unknown
from hintfarm_pipelines.analysis.trips import count_trips, induction_variable
from tests.pipelines.analysis.strategies import intervals, members

ANY_OPERANDS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (terms.minimum, min),
    (terms.maximum, max),
]
POSITIVE_DIVISOR = [
    (terms.floor_quotient, operator.floordiv),
    (terms.ceil_quotient, ceildiv),
    (terms.remainder, operator.mod),
]


@st.composite
def expressions(draw):
    """Terms that share unknowns, each with its true value under every assignment of those."""
    ranges = [draw(intervals()), draw(intervals(edges=[0])), draw(intervals(edges=[0], least=1))]
    assignments = list(product(*map(members, ranges)))
    pool = [(unknown(each), [row[place] for row in assignments]) for place, each in enumerate(ranges)]
    for number in draw(st.lists(st.sampled_from([1, 2, 3, 4, 8, 64, 2**31]), min_size=2, max_size=2)):
        pool.append((constant(number), [number] * len(assignments)))
    for _ in range(draw(st.integers(2, 9))):
        (a, xs), (b, ys) = (pool[draw(st.integers(-len(pool), -1))] for _ in range(2))
        symbolic, exact = draw(
            st.sampled_from(ANY_OPERANDS + (POSITIVE_DIVISOR * 2 if b.range.min > 0 else []))
        )
        pool.append((symbolic(a, b), list(map(exact, xs, ys))))
    return pool


@settings(max_examples=200)
@given(expressions())
def test_every_value_of_an_expression_lies_within_its_proved_bounds(pool):
    for term, values in pool:
        assert all(each in term.range for each in values)
        assert lowest(term) <= min(values) and max(values) <= highest(term)
    for (a, xs), (b, ys) in product(pool[-3:], pool):
        assert lowest(a - b) <= min(map(operator.sub, xs, ys))


@settings(max_examples=200)
@given(expressions(), st.data())
def test_a_loop_runs_within_its_inferred_trip_counts(pool, data):
    (start, starts), (stop, stops), (step, steps) = (data.draw(st.sampled_from(pool)) for _ in range(3))
    trips, variable = count_trips(start, stop, step), induction_variable(start, stop, step)
    if min(steps) < 1:
        assert trips == (0, None)
    if trips.max is None:
        return
    for first, last, stride in zip(starts, stops, steps, strict=True):
        runs = max(0, ceildiv(last - first, stride))
        assert trips.min <= runs <= trips.max
        if runs:
            assert first in variable.range and first + (runs - 1) * stride in variable.range


def grid_stride_loop(sizes, tile, most):
    size = unknown(sizes)
    count = terms.minimum(terms.ceil_quotient(size, constant(tile)), constant(most))
    count = terms.narrowed(count, Interval(1, most))
    workgroup = unknown(Interval(0, count.range.max - 1), at_most=[Bound(count - 1)])
    return workgroup * tile, size, count * tile


@given(intervals(edges=[0, 30], least=1), st.integers(1, 8), st.integers(1, 12))
def test_a_grid_stride_loop_is_proved_to_run_once_exactly_when_it_does(sizes, tile, most):
    counts = {size: min(ceildiv(size, tile), most) for size in members(sizes)}
    runs = [
        len(range(id_ * tile, size, count * tile)) for size, count in counts.items() for id_ in range(count)
    ]
    trips = count_trips(*grid_stride_loop(sizes, tile, most))
    assert trips.min == 1 or 1 < trips.min <= min(runs)
    assert trips.max >= max(runs)
    assert (trips.max == 1) == (max(runs) == 1)


def test_the_loop_stays_one_tile_past_the_largest_count():
    for most in (65535, 2**31 - 1, 2**32 - 1):
        assert count_trips(*grid_stride_loop(Interval(1, most * 64), 64, most)) == (1, 1)
        assert count_trips(*grid_stride_loop(Interval(1, most * 64 + 1), 64, most)).max > 1


def test_a_tile_is_full_only_when_it_divides_the_size():
    for multiple, expected in ((64, 64), (32, None)):
        start, size, step = grid_stride_loop(Interval(64, 4096, multiple), 64, 65535)
        assert terms.minimum(size - induction_variable(start, size, step), constant(64)).value == expected
