"""Every fact that is derived from a hint holds for each push constant that keeps the hint.

A kernel casts its constants through several widths, and states hints anywhere on the way. After the rewrites,
the brute-force machine runs it at the edges of those widths, and checks each assumption that it meets.
"""

from itertools import product

from hypothesis import example, given, settings
from hypothesis import strategies as st
from iree.compiler import ir

from hintfarm_core.hints import parse_hint
from hintfarm_core.ranges import LARGEST, UNBOUNDED, Interval
from hintfarm_pipelines.analysis.integers import Analysis
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.hints.arguments import read_arguments
from hintfarm_pipelines.hints.assumptions import assumption_of
from hintfarm_pipelines.hints.constant_hints import apply_constant_hints
from hintfarm_pipelines.iree.attributes import assumption_fields
from hintfarm_pipelines.iree.operations import bits, index_by_name
from hintfarm_pipelines.rewrites.ranges import constants, widths
from tests.pipelines.analysis.machine import LAYOUT, Machine, context

WIDTHS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i48": 48, "i64": 64, "index": 64}
WORDS = sorted(
    {(edge + step) % 2**32 for edge in (0, 2**7, 2**8, 2**15, 2**16, 2**31) for step in (-4, -1, 0, 1)}
)
LOADS = [f"%w{n} = hal.interface.constant.load layout({LAYOUT}) ordinal({n}) : i32" for n in range(2)]
PAIR = [
    "%shift = arith.constant 32 : i64",
    *(f"%e{n} = arith.extui %w{n} : i32 to i64" for n in range(2)),
    "%high = arith.shli %e1, %shift : i64",
    "%pair = arith.ori %e0, %high : i64",
]


def casts(source, result):
    if (source == "index") != (result == "index"):
        return ["index_cast", "index_castui"]
    return ["extsi", "extui"] if WIDTHS[source] < WIDTHS[result] else ["trunci"]


@st.composite
def ranges(draw, width):
    edges = [0, *(2**n + step for n in (7, 8, 16, 31, 32, 47, 48, 63, 64) for step in (-(2**31), -4, -1, 0))]
    ends = st.sampled_from([each for each in edges if 0 <= each < 2**width])
    low, high = sorted([draw(st.just(0) | ends), draw(ends | st.just(UNBOUNDED))])
    values = Interval(low, high, draw(st.sampled_from([1, 1, 2, 3, 4])))
    return Interval(0, high) if values.why_invalid(width) else values


@st.composite
def kernels(draw):
    value, type_ = draw(st.sampled_from([("%w0", "i32"), ("%w0", "i32"), ("%pair", "i64")]))
    lines = PAIR.copy() if value == "%pair" else []
    for step in range(draw(st.integers(1, 4))):
        to = draw(st.sampled_from([each for each in (*WIDTHS, "i32", "i64", "index") if each != type_]))
        lines.append(f"%v{step} = arith.{draw(st.sampled_from(casts(type_, to)))} {value} : {type_} to {to}")
        value, type_ = f"%v{step}", to
        if draw(st.booleans()):
            fields = assumption_fields(draw(ranges(WIDTHS[to]))) or "umin = 0"
            lines.append(f"%h{step} = util.assume.int {value}<{fields}> : {to}")
            value = f"%h{step}"
    return "\n".join(lines)


def broken(function, words):
    """List the assumptions that a run breaks, and give every value that it computes."""
    seen = [(value, number % 2 ** bits(value)) for value, number in Machine(function, words, 0, 64).seen]
    stated = [(assumption_of(value), number) for value, number in seen]
    return [
        each for each, number in stated if each and not any(keeps(row, number) for row in each.rows)
    ], seen


def keeps(values, number):
    return values.min <= number <= min(values.max, LARGEST) and number % (values.multiple or 1) == 0


ROUND_TRIP = """%wide = arith.index_cast %w0 : i32 to index
%back = arith.index_cast %wide : index to i32
%n = util.assume.int %back<umin = 0, umax = 4294967292, udiv = 4> : i32"""
HALF_EXTENDED = """%wide = arith.extsi %w0 : i32 to i48
%n = util.assume.int %wide<umin = 0, umax = 281474976710655> : i48"""


@settings(max_examples=150)
@given(kernels(), st.none() | ranges(32), st.sampled_from([32, 64]))
@example(ROUND_TRIP, None, 64)
@example(HALF_EXTENDED, None, 64)
def test_no_rewrite_states_more_than_the_hints_imply(body, promised, index_bits):
    with context(), ir.Location.unknown():
        module = ir.Module.parse("\n".join(["func.func @main() {", *LOADS, body, "return }"]))
        function = module.body.operations[0].operation
        launches = product(WORDS, (0, 1, 2**31, 2**32 - 1) if "%pair" in body else (0,))
        allowed = [
            words
            for words in launches
            if keeps(promised or Interval(), words[0]) and not broken(function, words)[0]
        ]
        try:
            apply_constant_hints([function], [parse_hint(f"const0={promised}")] if promised else [])
        except StepError:
            assert not allowed
            return
        operations = index_by_name(function)
        arguments = read_arguments(function, operations)
        analysis = Analysis(arguments, (1, 1, 1), None, index_bits)
        for words in allowed:
            assert all(word in arguments.values((ordinal,)) for ordinal, word in enumerate(words))
            assert words[0] + (words[1] << 32) in arguments.values((0, 1))
            assert all(
                number in analysis.unsigned(value).range for value, number in broken(function, words)[1]
            )
        widths.fit_hints(operations, analysis)
        constants.deliver_constants(operations, arguments)
        for words in allowed:
            assert not broken(function, words)[0], words
