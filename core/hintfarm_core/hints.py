"""The hint grammar: [FUNCTION:]WHAT=[MIN]..[MAX][%MULTIPLE]."""

import re
from typing import NamedTuple

from hintfarm_core.errors import RequestError
from hintfarm_core.ranges import LARGEST, UNBOUNDED, Interval

_WHAT = re.compile(
    r"arg(?P<arg>\d{1,9})(\.dim(?P<of>\d{1,9}))?|dim(?P<dim>\d{1,9})|const(?P<const>\d{1,9})", re.A
)
_VALUES = re.compile(r"((?P<min>\d+)?\.\.(?P<max>\d+)?|(?P<only>\d+))?(%(?P<multiple>\d+))?", re.A)


class Hint(NamedTuple):
    """A promise about a value. `str` gives its canonical text.

    Either `constant` is set, or one or both of `argument` and `dimension`. A `dimension` alone means that
    dimension of every input where it is dynamic.
    """

    function: str | None = None
    argument: int | None = None
    dimension: int | None = None
    constant: int | None = None
    minimum: int = 0
    maximum: int | None = None
    multiple: int = 1

    def __str__(self) -> str:
        places = (("arg", self.argument), ("dim", self.dimension), ("const", self.constant))
        what = ".".join(f"{name}{index}" for name, index in places if index is not None)
        return f"{self.function}:{what}={self.values}" if self.function else f"{what}={self.values}"

    @property
    def values(self) -> Interval:
        return Interval(self.minimum, UNBOUNDED if self.maximum is None else self.maximum, self.multiple)


def parse_hint(text: str) -> Hint:
    """Read one hint, and refuse one that no value can keep."""
    place, equals, values_text = text.rpartition("=")
    function, _, what_text = place.rpartition(":")
    what = _WHAT.fullmatch(what_text.strip().lower())
    values = _VALUES.fullmatch(re.sub(r"\s*(\.\.|%)\s*", r"\1", values_text.strip()))
    if not equals:
        raise _refusal(text, "write it as WHAT=MIN..MAX%MULTIPLE, for example dim1=32..512%32")
    if what is None:
        raise _refusal(text, f"{what_text.strip()!r} is none of argN.dimM, dimM, argN and constN")
    if values is None or not values[0]:
        raise _refusal(text, "the values must be MIN..MAX%MULTIPLE, %MULTIPLE or one number, none negative")
    if any(len(digits) > 20 or int(digits) > LARGEST for digits in re.findall(r"\d+", values[0])):
        raise _refusal(text, "a number does not fit in 64 bits")
    multiple = _number(values["multiple"])
    hint = Hint(
        function=function.strip().removeprefix("@") or None,
        argument=_number(what["arg"]),
        dimension=_number(what["of"] or what["dim"]),
        constant=_number(what["const"]),
        minimum=int(values["only"] or values["min"] or 0),
        maximum=_number(values["only"] or values["max"]),
        multiple=1 if multiple is None else multiple,
    )
    if cause := why_empty(hint.minimum, hint.maximum, hint.multiple):
        raise _refusal(text, cause)
    return hint


def why_empty(minimum: int, maximum: int | None, multiple: int) -> str | None:
    """Say why no value lies in this range, if none does."""
    return Hint(minimum=minimum, maximum=maximum, multiple=multiple).values.why_empty()


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)


def _refusal(text: str, cause: str) -> RequestError:
    return RequestError(f"hint {text!r}: {cause}")
