"""Translates hints and preferences that use a model's own names, such as `sequence_length=1..512`."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from hintfarm_core.errors import RequestError
from hintfarm_core.hintable_inputs import Input, hintable_inputs
from hintfarm_core.hints import Hint, is_subject, parse_hint
from hintfarm_core.preferences import parse_preferences
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_core.v1.report_pb2 import Function

# While the core parses a text, the Nth name stands in it as the push constant of this number plus N.
_STAND_IN = 900_000_000
_SUBJECT = re.compile(r"([^=,:\s]+)\s*=")
T = TypeVar("T")


class Names:
    """Knows the values that each name stands for: `NAME` of a dimension or scalar, and `INPUT.dimN`."""

    def __init__(self, functions: Iterable[Function]) -> None:
        # By name, what it stands for in each of the functions that has it. All must agree.
        self._subjects: dict[str, list[list[Hint]]] = defaultdict(list)
        for function in functions:
            for name, subjects in _subjects(function).items():
                if subjects not in self._subjects[name]:
                    self._subjects[name].append(subjects)
        self._names = sorted(self._subjects, key=len, reverse=True)

    def hints(self, texts: Sequence[str]) -> list[str]:
        return [str(each) for text in texts for each in self._expand([self._parse(text, parse_hint)])]

    def preferences(self, texts: Sequence[str]) -> list[str]:
        return [
            str(each._replace(hints=tuple(self._expand(each.hints))))
            for text in texts
            for each in self._parse(text, parse_preferences)
        ]

    def translate(self, options: CompileOptions) -> None:
        if self._names:
            options.hints[:], options.prefer[:] = self.hints(options.hints), self.preferences(options.prefer)

    def _parse(self, text: str, parse: Callable[[str], T]) -> T:
        plain = text
        for place, name in enumerate(self._names):
            plain = re.sub(rf"(?<![\w./]){re.escape(name)}(?=\s*=)", f"const{_STAND_IN + place}", plain)
        for unknown in (each for each in _SUBJECT.findall(plain) if self._names and not is_subject(each)):
            known = ", ".join(sorted(self._names, key=lambda name: (".dim" in name, name))[:30])
            raise RequestError(f"{text!r}: the model has no dynamic size named {unknown!r}; it has {known}")
        try:
            return parse(plain)
        except RequestError as error:
            raise RequestError(str(error).replace(repr(plain), repr(text))) from None

    def _expand(self, hints: Iterable[Hint]) -> list[Hint]:
        found = []
        for hint in hints:
            if not 0 <= (place := (hint.constant or 0) - _STAND_IN) < len(self._names):
                found.append(hint)
                continue
            subjects, *others = self._subjects[self._names[place]]
            if others:
                raise RequestError(f"{self._names[place]} is not the same dimension in all the models")
            found += [each._replace(function=hint.function, values=hint.values) for each in subjects]
        return found


def without_names(text: str) -> str:
    """Put a plain subject in place of each name, to check the rest before the model is known."""
    return _SUBJECT.sub(lambda found: found[0] if is_subject(found[1]) else "dim0=", text)


def _subjects(function: Function) -> dict[str, list[Hint]]:
    inputs, named = list(hintable_inputs(function)), defaultdict(list)
    for each in inputs:
        argument = function.arguments[each.argument]
        if each.dimension is None:
            named[argument.name].append(each)
        else:
            named[f"{argument.name}.dim{each.dimension}"].append(each)
            named["".join(argument.dimension_names[each.dimension :][:1])].append(each)
    return {
        name: _spelt(some, inputs)
        for name, some in named.items()
        if name and not name.startswith(".") and not is_subject(name)
    }


def _spelt(some: list[Input], inputs: list[Input]) -> list[Hint]:
    """Use `dimN` where it means the same, since preferences of one hint combine with others."""
    dimension = some[0].dimension
    if dimension is not None and some == [each for each in inputs if each.dimension == dimension]:
        return [Hint(dimension=dimension)]
    return [Hint(None, each.argument, each.dimension) for each in some]
