"""A quick differential run. `python -m benchmarks.differential` makes a long one."""

import numpy as np
import pytest
from iree.compiler import ir
from iree.compiler.dialects import arith, math

from tests.differential.generator import generate
from tests.differential.operations import LEFT_OUT, OPERATIONS
from tests.differential.runner import RIGHT, WRONG, run_seeds
from tests.support import slow

# One of each kind.
SEEDS = list(range(16))
# A dynamic gather with a consumer, and an index that is cast from i1.
SEEDS += [1020, 1059]
# Floats that do not fit an i8, beside some that do.
SEEDS += [225, 595]
# More of the kinds that depend most on ranges.
RANGE_SEEDS = [16 * turn + place for turn in range(1, 7) for place in (10, 11)]


@pytest.mark.parametrize("seeds", [SEEDS, slow(RANGE_SEEDS)], ids=["each kind", "ranges"])
@pytest.mark.parametrize("target", ["vulkan", "gfx942"])
def test_generated_programs_agree_with_numpy(compile_local, target, seeds):
    verdicts = list(run_seeds(seeds, lambda source, hints: compile_local(source, target, hints=hints)))
    assert [each for each in verdicts if each.outcome != RIGHT] == []
    assert len(verdicts) == len(seeds)


def test_a_program_that_computes_something_else_is_caught(compile_local):
    def compile_wrongly(source, hints):
        return compile_local(source.replace("arith.mul", "arith.add"), "gfx942", hints=hints)

    assert [each.outcome for each in run_seeds([6], compile_wrongly)] == [WRONG]


def test_the_generator_has_every_operation_of_both_dialects():
    classes = [each for module in (arith, math) for each in vars(module).values() if isinstance(each, type)]
    names = {each.OPERATION_NAME for each in classes if issubclass(each, ir.OpView) and each is not ir.OpView}
    covered = {each.name.partition(" ")[0] for each in OPERATIONS}
    assert names - covered == {"arith.constant", *LEFT_OUT}


def test_a_seed_always_gives_the_same_program_and_inputs():
    first, second = generate(7), generate(7)
    assert (first.text(), first.hints) == (second.text(), second.hints)
    np.testing.assert_equal([each for each, _ in first.calls()], [each for each, _ in second.calls()])
