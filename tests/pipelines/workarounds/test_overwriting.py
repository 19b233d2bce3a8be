"""A value that is still used is never overwritten: neither a result, nor the caller's argument."""

import re
from pathlib import Path

import numpy as np
import pytest

from hintfarm_pipelines.toolchain import COMPILER
from hintfarm_runtime.program import Program
from hintfarm_runtime.transfer import to_host
from tests.pipelines.program.sources import FAULTS, vmfb
from tests.support import vulkan

X, P = np.float32([1, 4, 2, 3]), np.float32([10, 20])
ROWS = np.arange(8, dtype=np.float32).reshape(4, 2)
SUMS = ROWS.sum(1)
M = np.random.default_rng(0).integers(-3, 4, (64, 64)).astype(np.float32)


def put(array, place, values):
    array = array.copy()
    array[place] = values
    return array


INSERTED = put(X, np.s_[1:3], P)
# By function: its arguments, and its results.
CASES = {
    "argument": ([X, P], [INSERTED]),
    "dynamic": ([X, P], [INSERTED, X]),
    "reshaped": ([X, P], [put(X.reshape(2, 2), np.s_[:, 1], P), X]),
    "scalar": ([X, np.array(5, np.float32)], [15, 5]),
    "element": ([X], [put(X, 1, 9), X]),
    "sorted": ([X], [[4, 3, 2, 1], X]),
    "scattered": ([X, P], [put(X, [3, 0], P), X]),
    "constant": ([P], [[1, 12, 23, 4]]),
    "fixed_global": ([ROWS], [SUMS + np.float32([1, 2, 3, 5])]),
    "unstored_global": ([ROWS], [SUMS + np.float32([1, 2, 3, 6])]),
    "carried": ([X, ROWS, 3], [X + 3 * SUMS, X]),
    "carried_twice": ([X, ROWS, 3], [2 * X + 3 * SUMS, 2 * X + 2 * SUMS]),
    "from_outside_a_loop": ([X, P[:1], 2], [X + put(2 * X, 0, 10) + put(2 * X, 1, 10)]),
    "rotated": ([X, 3], [np.roll(X, -3)]),
    "until": ([X, ROWS, 2], [X + 2 * SUMS, X]),
    "chosen": ([X, P, 1], [put(2 * X, np.s_[1:3], P), 2 * X]),
    "two_results": ([X, ROWS], [X + SUMS, X * ROWS.prod(1)]),
    "shifted": ([X], [[2, 2, 8, 4]]),
    "read_between": ([X, P], [put(2 * X, np.s_[1:3], P * P), 4 * X * X]),
    "own_input": ([M], [M + M @ M]),
    "own_transpose": ([M], [M + M.T]),
    "own_column": ([M], [put(M, np.s_[:, 9], M[5])]),
    "own_columns": ([M], [put(M, np.s_[:, 1:], M[:, :-1])]),
    "own_updates": ([X], [np.roll(X, 1)]),
}
# These ask for their first result in their first argument's storage.
OUTPUTS = {
    "output": ([X, P], [INSERTED]),
    "output_transposed": ([M], [M.T]),
    "output_and_old": ([X, SUMS], [2 * SUMS, X * X]),
    "output_and_argument": ([X], [2 * X, X]),
}


@pytest.fixture(scope="module")
def program(compile_local):
    source = Path(__file__).with_name("overwriting.mlir").read_text()
    if COMPILER.version.startswith("3.13"):
        source = re.sub(r"(sort dimension\(0\)) ins\(.*?\)", r"\1", source)
    module = vmfb(compile_local(source, "vulkan"))
    return Program(module, vulkan.device())


def check(returned, expected):
    for actual, wanted in zip(returned, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_an_accumulator_that_is_also_returned_keeps_its_value(compile_local):
    result = compile_local(FAULTS / "wrong_argument_overwritten.mlir", "vulkan")
    check(vulkan.run(result, np.arange(6, dtype=np.float32).reshape(2, 3), P), [[13, 32], P])


@pytest.mark.parametrize("function", CASES)
def test_a_second_call_on_the_same_buffers_gives_the_same_results(program, function):
    arguments, expected = CASES[function]
    call = program.bind(function, *arguments)
    for _ in range(2):
        check(call.results(), expected)


@pytest.mark.parametrize("function", OUTPUTS)
def test_a_result_goes_into_an_argument_after_the_last_read_of_it(program, function):
    arguments, expected = OUTPUTS[function]
    call = program.bind(function, *arguments)
    check(call.results(), expected)
    check(to_host(program.device.handle, call.arguments)[:1], expected[:1])
