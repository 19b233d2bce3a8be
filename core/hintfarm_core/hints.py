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
    values: Interval = Interval()

    @property
    def subject(self) -> str:
        """Spell the value that the hint is about, without its function."""
        parts = (("arg", self.argument), ("dim", self.dimension), ("const", self.constant))
        return ".".join(f"{name}{index}" for name, index in parts if index is not None)

    def __str__(self) -> str:
        return (f"{self.function}:" if self.function else "") + f"{self.subject}={self.values}"


def parse_hint(text: str) -> Hint:
    """Read one hint, and refuse one that no value can keep."""
    subject, equals, values_text = text.rpartition("=")
    function, _, what_text = subject.rpartition(":")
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
    least, most = values["only"] or values["min"], values["only"] or values["max"]
    interval = Interval(int(least or 0), int(most or UNBOUNDED), int(values["multiple"] or 1))
    if cause := interval.why_empty():
        raise _refusal(text, cause)
    return Hint(
        function=function.strip().removeprefix("@") or None,
        argument=_number(what["arg"]),
        dimension=_number(what["of"] or what["dim"]),
        constant=_number(what["const"]),
        values=interval,
    )


def is_subject(text: str) -> bool:
    """Say whether a text is one of argN.dimM, dimM, argN and constN."""
    return bool(_WHAT.fullmatch(text.lower()))


def _number(digits: str | None) -> int | None:
    return None if digits is None else int(digits)


def _refusal(text: str, cause: str) -> RequestError:
    return RequestError(f"hint {text!r}: {cause}")
