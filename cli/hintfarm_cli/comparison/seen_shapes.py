"""Reads the shapes that a server has seen, and proposes preferences for those that take most of its work."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hintfarm_core import limits
from hintfarm_core.errors import RequestError
from hintfarm_core.hintable_inputs import Input, Promises, dynamic_dimensions
from hintfarm_core.preferences import spell_sizes
from hintfarm_core.v1.report_pb2 import Function, Report

# A shape with less of the work is not worth its kernels.
LEAST_SHARE = 0.05
_FUNCTION = re.compile(r"\s*@?([^\W\d][\w.$]*)\s*:?")
# As Python, JSON or `iree-run-module` write them: (1, 32), [1, 32], 1x32 or 1x32xi64.
_SHAPE = re.compile(r"[\[(]([\d\s,]*)[\])]|(\d+(?:[xX×]\d+)*)(?:x[a-z]\w*)?")  # noqa: RUF001
_SEPARATORS = re.compile(r"""[\s,;\[\]()"']*""")
Sizes = tuple[tuple[Input, int], ...]


class Proposal(NamedTuple):
    preference: str
    calls: int
    # Of the work of all calls. A call's work is taken to be the size of its largest input.
    share: float


def read_calls(text: str, report: Report) -> Counter[Sizes]:
    """Count the calls of each shape. `text` has a line for each call."""
    functions = _functions(report)
    calls, promises = Counter[Sizes](), Promises([report])
    lines = [each.partition("#")[0].strip() for each in text.splitlines()]
    for line, count in Counter(filter(None, lines)).items():
        try:
            calls[_read_call(line, functions, promises)] += count
        except RequestError as error:
            raise RequestError(
                f"line {lines.index(line) + 1} of the shapes, {line[:60]!r}: {error}"
            ) from None
    if not calls:
        raise RequestError("the file of shapes has no shape; give a line for each call, such as 1x32")
    return calls


def propose(calls: Counter[Sizes], report: Report) -> list[Proposal]:
    """The proposals with the most work come first."""
    work = Counter({sizes: count * work_of(sizes, report) for sizes, count in calls.items()})
    return [
        Proposal(
            spell_sizes(dict(sizes), dict(sizes), with_function=len(_functions(report)) > 1),
            calls[sizes],
            amount / work.total(),
        )
        for sizes, amount in work.most_common(limits.VARIANTS)
        if amount and amount >= LEAST_SHARE * work.total()
    ]


def _functions(report: Report) -> dict[str, Function]:
    return {each.name: each for each in report.functions if not each.name.endswith("$async")}


def _read_call(line: str, functions: dict[str, Function], promises: Promises) -> Sizes:
    named = _FUNCTION.match(line)
    name = named[1] if named else next(iter(functions), "") if len(functions) == 1 else ""
    if name not in functions:
        raise RequestError(
            f"a line is a shape such as 1x32, after one of the functions {', '.join(functions)}"
        )
    line = line[named.end() :] if named else line
    if not _SEPARATORS.fullmatch(_SHAPE.sub("", line)):
        raise RequestError("it is not a list of shapes such as 1x32 or [1, 32]")
    shapes = [
        [int(each[:20]) for each in re.findall(r"\d+", "".join(found))] for found in _SHAPE.findall(line)
    ]
    sizes = tuple(_dynamic_sizes(functions[name], shapes))
    for input_, size in sizes:
        if size not in (allowed := promises.at([input_])):
            raise RequestError(f"{size} breaks the hint {input_}={allowed}")
    return sizes


def _dynamic_sizes(function: Function, shapes: Sequence[list[int]]) -> Iterator[tuple[Input, int]]:
    """There is a shape for each tensor, or for each that has a dynamic dimension, or one for all of those."""
    dimensions = dynamic_dimensions(function)
    if not dimensions:
        raise RequestError(f"{function.name} has no dynamic dimension")
    dynamic = list(dict.fromkeys(each.argument for each in dimensions))
    tensors = [place for place, each in enumerate(function.arguments) if each.tensor]
    if len(shapes) == len(function.arguments[dynamic[0]].shape) > len(tensors) and {*map(len, shapes)} == {1}:
        # Commas part the sizes of one shape, as in a spreadsheet.
        shapes = [[size for (size,) in shapes]]
    places = tensors if len(shapes) == len(tensors) else dynamic
    given = dict(zip(places, list(shapes) * len(places) if len(shapes) == 1 else shapes, strict=False))
    for place in places:
        declared, shape = function.arguments[place].shape, given.get(place, [])
        fits = len(shape) == len(declared) and all(a in (-1, b) for a, b in zip(declared, shape, strict=True))
        if len(shapes) > len(places) or not fits:
            wanted = "x".join("?" if each < 0 else str(each) for each in declared)
            raise RequestError(
                f"{function.name} takes {len(tensors)} tensors, and argument {place} is {wanted}"
            )
    return ((each, given[each.argument][each.dimension or 0]) for each in dimensions)


def work_of(sizes: Sizes, report: Report) -> int:
    known, function = dict(sizes), _functions(report)[sizes[0][0].function]
    return max(
        math.prod(
            known.get(Input(function.name, place, axis), size)
            for axis, size in enumerate(function.arguments[place].shape)
        )
        for place in {each.argument for each in known}
    )
