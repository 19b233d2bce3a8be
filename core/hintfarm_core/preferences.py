"""Parses preferences, and combines them into the buckets of shapes that get kernels of their own."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hintfarm_core import limits
from hintfarm_core.errors import RequestError
from hintfarm_core.hintable_inputs import Input
from hintfarm_core.hints import Hint, parse_hint
from hintfarm_core.ranges import Interval

# Commas part the items of a preference, and so do spaces between a value and the next name.
_SEPARATOR = re.compile(r",|(?<=[\d.])\s+(?=[^\W\d]|@)")


class Preference(NamedTuple):
    """Holds hints that are expected to hold together. `str` gives its canonical text."""

    function: str | None
    # In the order of their text, and without the function.
    hints: tuple[Hint, ...]

    def __str__(self) -> str:
        return (f"{self.function}:" if self.function else "") + ",".join(map(str, self.hints))

    def each_hint(self) -> list[Hint]:
        return [hint._replace(function=self.function) for hint in self.hints]


def parse_preferences(text: str) -> list[Preference]:
    """Read `dim1=32`, `dim0=1,dim1=32`, or `dim1=32,64`, which stands for a preference for each value."""
    choices: list[list[Hint]] = []
    try:
        for item in [each for each in _SEPARATOR.split(text) if each.strip()] or [""]:
            if "=" in item or not choices:
                choices.append([parse_hint(item)])
            elif re.match(r"\s*0\d\d\b", item):
                raise RequestError("a comma parts two values, so write each number without one")
            else:
                choices[-1].append(parse_hint(f"{choices[-1][0].subject}={item}"))
    except RequestError as error:
        cause = str(error).removeprefix(f"hint {text!r}: ")
        raise RequestError(f"preference {text!r}: {cause}") from error
    functions = {first.function for first, *_ in choices if first.function}
    if len(functions) > 1:
        raise RequestError(f"preference {text!r}: it names several functions; give a preference for each")
    # A value that is named twice has alternatives, as it has across preferences.
    by_subject: dict[str, set[Hint]] = {}
    for hint in itertools.chain.from_iterable(choices):
        by_subject.setdefault(hint.subject, set()).add(hint._replace(function=None))
    _check_count(math.prod(map(len, by_subject.values())))
    function = functions.pop() if functions else None
    columns = [sorted(hints, key=str) for _, hints in sorted(by_subject.items())]
    return [Preference(function, hints) for hints in itertools.product(*columns)]


def canonical_preferences(texts: Iterable[str]) -> list[str]:
    found = sorted({str(each) for text in texts for each in parse_preferences(text)})
    _check_count(len(found))
    return found


def spell_sizes(sizes: Mapping[Input, int], dimensions: Collection[Input], *, with_function: bool) -> str:
    """Spell the preference for some of a function's dimensions. It names an argument only if it must."""
    hints = []
    for input_, size in sizes.items():
        is_shared = all(sizes.get(each) == size for each in dimensions if each.dimension == input_.dimension)
        argument = None if is_shared else input_.argument
        hints.append(str(Hint(None, argument, input_.dimension, values=Interval(size, size))))
    return f"{next(iter(sizes)).function}:" * with_function + ",".join(dict.fromkeys(hints))


def _check_count(count: int) -> None:
    if count > limits.PREFERENCES:
        raise RequestError(f"a request may have {limits.PREFERENCES} preferences, and this one has {count}")


class Bucket(NamedTuple):
    """Describes the calls of one function for which some preferences hold."""

    preferences: tuple[Preference, ...]
    hints: tuple[Hint, ...]
    # An interval is empty where two of the hints contradict each other.
    bounds: dict[Input, Interval]

    def __str__(self) -> str:
        return ",".join(sorted(str(hint._replace(function=None)) for hint in self.hints))


def buckets(
    preferences: Iterable[Preference], named_by: Callable[[Hint], Sequence[Input]]
) -> Iterator[Bucket]:
    """Yield one function's buckets. `named_by` lists the function's inputs that a hint names.

    A preference of several hints is a bucket by itself. Those of one hint are alternatives where they name
    a common input, and otherwise combine.
    """
    groups: list[tuple[set[Input], list[Preference]]] = []
    for preference in preferences:
        values = {value for hint in preference.each_hint() for value in named_by(hint)}
        if values and len(preference.hints) > 1:
            yield _bucket([preference], named_by)
        elif values:
            touched = [group for group in groups if group[0] & values]
            groups = [group for group in groups if group not in touched]
            members = [each for _, some in touched for each in some]
            groups.append((values.union(*(some for some, _ in touched)), [*members, preference]))
    for combination in itertools.product(*(members for _, members in groups)) if groups else ():
        yield _bucket(combination, named_by)


def _bucket(preferences: Sequence[Preference], named_by: Callable[[Hint], Sequence[Input]]) -> Bucket:
    hints = [hint for each in preferences for hint in each.each_hint() if named_by(hint)]
    bounds: dict[Input, Interval] = {}
    for hint in hints:
        for value in named_by(hint):
            bounds[value] = bounds.get(value, Interval()).intersect(hint.values)
    return Bucket(tuple(preferences), tuple(hints), bounds)
