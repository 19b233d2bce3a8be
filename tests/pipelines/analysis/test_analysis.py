from contextlib import suppress
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hintfarm_core.ranges import Interval
from hintfarm_pipelines.analysis.terms import highest, lowest
from tests.pipelines.analysis.machine import THREADS, Machine, UndefinedError, analysed
from tests.pipelines.analysis.strategies import intervals, members

_BINARY = (
    "addi subi muli divsi divui floordivsi ceildivsi ceildivui remsi remui minsi minui maxsi maxui andi ori"
)
_MAPS = [
    "s0 * 4 + s1",
    "s0 ceildiv 4",
    "(s0 - s1) floordiv 3",
    "(s0 * 64) mod 6",
    "(s0 + s1) ceildiv 64 * 64",
]
FORMS = [
    *(f"%R = arith.{name} %X, %Y : index" for name in _BINARY.split()),
    *(f"%R = arith.{name} %X, %three : index" for name in ("shli", "shrsi", "shrui", "andi")),
    *(f"%R = affine.apply affine_map<()[s0, s1] -> ({each})>()[%X, %Y]" for each in _MAPS),
    *(f"%R = affine.{name} affine_map<()[s0, s1] -> (s0 - s1 * 2, 8)>()[%X, %Y]" for name in ("min", "max")),
    *(f"{each} = affine.delinearize_index %X into (%Y) : index, index" for each in ("%R, %R_", "%R_, %R")),
    *(
        f"%R_ = arith.index_cast %X : index to {narrow}\n%R = arith.{back} %R_ : {narrow} to index"
        for narrow in ("i8", "i32", "i64")
        for back in ("index_cast", "index_castui")
    ),
    "%R_ = arith.cmpi slt, %X, %Y : index\n%R = arith.select %R_, %X, %three : index",
]
WORDS = (
    intervals(edges=[0, 0, 2**31, 2**32], least=0).map(lambda each: each & Interval.unsigned(32)).filter(bool)
)


@st.composite
def programs(draw):
    number = draw(st.sampled_from([-1, 0, 1, 64, 2**30, 2**31 - 1]))
    lines = ["%three = arith.constant 3 : index", f"%number = arith.constant {number} : index"]
    names = ["%three", "%number", "%thread", "%a", "%b"]
    for step in range(draw(st.integers(3, 8))):
        x, y = (draw(st.sampled_from(names[::-1])) for _ in range(2))
        names.append(f"%v{step}")
        lines.append(draw(st.sampled_from(FORMS)).replace("%R", names[-1]).replace("%X", x).replace("%Y", y))
    return "\n".join(lines)


@settings(max_examples=300)
@given(programs(), WORDS, WORDS, st.sampled_from([(64, 64), (32, 32), (32, 64)]))
def test_every_value_that_a_machine_computes_lies_within_the_analysis(program, a, b, widths):
    """A kernel with 32-bit indices is checked at 64 bits too, which is how MLIR folds it."""
    assumed, real = widths
    with analysed(program, (a, b), assumed) as (function, _, analysis):
        for constants in product({a.min, a.max, members(a)[len(members(a)) // 2]}, {b.min, b.max}):
            with suppress(UndefinedError):
                for value, number in Machine(function, constants, sum(constants) % THREADS, real).seen:
                    term = analysis.signed(value)
                    assert number in term.range and lowest(term) <= number <= highest(term), str(value)


@pytest.mark.parametrize(("index_bits", "bounded"), [(64, True), (32, False)])
def test_a_value_past_31_bits_is_bounded_only_where_the_index_holds_it(index_bits, bounded):
    ranges = (Interval(1, 2**31), Interval.of(1))
    with analysed("", ranges, index_bits) as (_, operations, analysis):
        assert (analysis.signed(operations["util.assume.int"][0].result).range == ranges[0]) == bounded


def test_a_long_chain_of_squares_is_answered_with_the_full_range():
    lines = [
        "%v0 = arith.addi %a, %b : index",
        *(f"%v{n + 1} = arith.muli %v{n}, %v{n} : index" for n in range(3000)),
    ]
    with analysed("\n".join(lines), (Interval(2, 9),) * 2, 64) as (_, operations, analysis):
        for operation in (operations["arith.muli"][-1], operations["arith.muli"][50]):
            assert analysis.signed(operation.result).range == Interval.signed(64)
