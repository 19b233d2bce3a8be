"""Compiles generated programs, several to a module, and judges each call against the reference's bounds."""

import re
from typing import NamedTuple

import numpy as np

from hintfarm_runtime.devices import find_device
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError
from hintfarm_runtime.inputs import describe
from hintfarm_runtime.program import Program
from tests.differential.bounds import widen
from tests.differential.generator import generate
from tests.pipelines.program.sources import vmfb

RIGHT, WRONG, NOT_COMPILED = "right", "wrong", "not compiled"


class Verdict(NamedTuple):
    seed: int
    kind: str
    outcome: str
    detail: str = ""


def run_seeds(seeds, compile_):
    """Yield a verdict for each seed. `compile_` takes a source and hints, and gives a TargetResult."""
    programs = list(map(generate, seeds))
    texts = [each.text() for each in programs]
    result = compile_("".join(texts), [hint for each in programs for hint in each.hints])
    if not result.HasField("failure"):
        loaded = Program(vmfb(result), find_device(result.report))
        for program in programs:
            fault = next(filter(None, (_fault(loaded, program, *call) for call in program.calls())), "")
            yield Verdict(program.seed, program.kind, WRONG if fault else RIGHT, fault)
    elif len(programs) == 1:
        yield Verdict(programs[0].seed, programs[0].kind, NOT_COMPILED, result.failure.message)
    else:
        # The program that the failure points at goes alone, or else each half.
        line, ends = (
            re.match(r".*?line (\d+)", result.failure.message),
            np.cumsum([each.count("\n") for each in texts]),
        )
        alone = [seeds[np.searchsorted(ends, int(line[1]))]] if line else seeds[::2]
        for part in (alone, [each for each in seeds if each not in alone]):
            yield from run_seeds(part, compile_)


def _fault(loaded, program, arguments, expected):
    call = f"{program.name}({', '.join(describe(arguments))})"
    try:
        results = loaded.call(program.name, *arguments)
    except (NotRunError, *RUNTIME_ERRORS) as error:
        return f"{call} failed: {error}"
    for place, (node, found, bounds) in enumerate(zip(program.results, results, expected, strict=True)):
        if found.shape != bounds.low.shape:
            return f"{call}: result {place} has the shape {found.shape}, not {bounds.low.shape}"
        with np.errstate(invalid="ignore"):
            values = widen(found, node.kind)
        if len(wrong := np.argwhere(~bounds.admits(values))):
            at = tuple(wrong[0].tolist())
            return (
                f"{call}: result {place} is wrong in {len(wrong)} of {values.size} places; at {at} it is "
                f"{values[at]}, not {bounds.low[at]} to {bounds.high[at]}"
            )
    return ""
