"""Decides which of a build's warnings fail it, and which are known and accepted."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from hintfarm._build.document import choose
from hintfarm_core.warning_codes import ADVICE

ALL = "all"


class Acceptance(NamedTuple):
    """Stands for `CODE[:OUTPUT[:SUBJECT]]`. The last two are globs, and the subject is a kernel or a rule."""

    code: str
    output: str = "*"
    subject: str = "*"

    def __str__(self) -> str:
        return ":".join(self).removesuffix(":*").removesuffix(":*")

    def covers(self, code: str, folder: str, subject: str) -> bool:
        return code == self.code and names_output(self.output, folder) and _matches(self.subject, subject)


class WarningPolicy(NamedTuple):
    fail_on: frozenset[str] = frozenset()
    accepted: tuple[Acceptance, ...] = ()

    def joined(self, other: "WarningPolicy") -> "WarningPolicy":
        return WarningPolicy(self.fail_on | other.fail_on, self.accepted + other.accepted)

    def fails_on(self, code: str) -> bool:
        return not self.fail_on.isdisjoint((code, ALL))


def parse_code(text: str) -> str:
    return choose(text.strip().lower().replace("_", "-"), [*ADVICE, ALL], "warning")


def parse_acceptance(text: str) -> Acceptance:
    code, *patterns = (each.strip() for each in text.split(":", 2))
    return Acceptance(choose(code.lower(), ADVICE, "warning"), *(each or "*" for each in patterns))


def names_output(pattern: str, folder: str) -> bool:
    """Say whether a glob names an output's folder, or a folder above it."""
    parts = folder.split("/")
    return any(_matches(pattern.strip("/"), "/".join(parts[:end])) for end in range(len(parts), 0, -1))


def _matches(pattern: str, name: str) -> bool:
    return pattern == name or fnmatchcase(name, pattern)
