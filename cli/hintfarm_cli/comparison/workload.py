"""Holds the calls for which advice is given: those that a server saw, those named, or an assumed one."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hintfarm_cli.comparison.seen_shapes import Sizes, propose, work_of
from hintfarm_core.errors import RequestError
from hintfarm_core.hintable_inputs import Input, Promises, dynamic_dimensions
from hintfarm_core.hints import Hint
from hintfarm_core.preferences import spell_sizes
from hintfarm_core.v1.report_pb2 import Function, Report

# The size that is assumed, unless an input would then have more than so many elements.
_ASSUMED, _MOST_ELEMENTS = 32, 2**16
_MEASURED_PREFERENCES = 3


class Workload(NamedTuple):
    # The shapes to measure, each with the number of calls that it stands for.
    samples: Counter[Sizes]
    preferences: list[str]
    # Every shape that a server has seen. Empty if none were given.
    seen: Sequence[Sizes] = ()


def seen_workload(calls: Counter[Sizes], report: Report) -> Workload:
    """Sample the shapes with the most work, and let the others' median stand for all of those."""
    by_work = sorted(calls, key=lambda sizes: -calls[sizes] * work_of(sizes, report))
    proposals = propose(calls, report)
    heaviest = by_work[: min(len(proposals), _MEASURED_PREFERENCES)]
    samples = Counter({sizes: calls[sizes] for sizes in heaviest})
    if rest := sorted(by_work[len(heaviest) :], key=lambda sizes: work_of(sizes, report)):
        samples[rest[len(rest) // 2]] = sum(calls[sizes] for sizes in rest)
    return Workload(samples, [each.preference for each in proposals], list(calls))


def assumed_workload(report: Report, at: Sequence[Hint]) -> Workload:
    """Take one call of each function, at the sizes that `at` names, and otherwise at small ones."""
    functions = [each for each in report.functions if not each.name.endswith("$async")]
    promises, samples = Promises([report], at), Counter[Sizes]()
    for function in filter(dynamic_dimensions, functions):
        sizes = []
        for each in dynamic_dimensions(function):
            if (size := promises.at([each]).nearest(_assumed_size(function, each))) is None:
                raise RequestError(f"no value of {each} keeps the hints and --run-at")
            sizes.append((each, size))
        samples[tuple(sizes)] = 1
    return Workload(samples, [spell(sizes, len(functions) > 1) for sizes in samples])


def spell(sizes: Sizes, with_function: bool) -> str:
    return spell_sizes(dict(sizes), dict(sizes), with_function=with_function)


def _assumed_size(function: Function, input_: Input) -> int:
    dynamic = [each for each in function.arguments if -1 in each.shape]
    if any(_ASSUMED * abs(math.prod(each.shape)) > _MOST_ELEMENTS for each in dynamic):
        return 1 if input_.dimension == 0 else _ASSUMED
    # Beside another dynamic size the first is a batch, but a matrix's may have to equal another's second.
    has_batch = any(-1 in each.shape[1:] for each in dynamic) and any(
        len(each.shape) > 2 or each.element_type.startswith("i") for each in dynamic
    )
    return 1 if has_batch and input_.dimension == 0 else _ASSUMED
