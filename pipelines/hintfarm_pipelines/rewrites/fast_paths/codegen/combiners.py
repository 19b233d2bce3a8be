"""Recognises the reductions whose steps may be regrouped, so that several threads can share one."""

from typing import NamedTuple

from iree.compiler import ir

from hintfarm_pipelines.iree.operations import producer
from hintfarm_pipelines.rewrites.fast_paths.codegen.tensors import Structured

# What a further thread starts from. None: the initial value, which may be taken in any number of times.
_NEUTRAL: dict[str, float | None] = {
    "arith.addf": -0.0,
    "arith.mulf": 1.0,
    "arith.addi": 0,
    "arith.muli": 1,
    "arith.xori": 0,
    **dict.fromkeys(f"arith.{name}" for name in ("andi", "ori", "maxsi", "maxui", "minsi", "minui")),
    **dict.fromkeys(f"arith.{name}" for name in ("maximumf", "maxnumf", "minimumf", "minnumf")),
}


class Combiner(NamedTuple):
    name: str
    neutral: float | None


def combiners(operation: Structured) -> list[Combiner] | None:
    """Return the operation that adds a step to each result, if all are associative and commutative."""
    body, found = operation.body, []
    for carried, result in zip(body.arguments[len(operation.inputs) :], body.results, strict=True):
        last = producer(result, *_NEUTRAL)
        if (
            last is None
            or carried not in list(last.operands)
            or (body.uses(carried), body.uses(result)) != (1, 1)
        ):
            return None
        if isinstance(result.type, ir.IndexType) or result.type.width > 32:
            return None
        found.append(Combiner(last.name, _NEUTRAL[last.name]))
    return found
