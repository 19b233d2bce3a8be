"""Writes the outcome of `hintfarm advise` as text or JSON."""

import json
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click
from google.protobuf.json_format import MessageToDict

from hintfarm_cli.comparison.advice import BOUNDS, DIVISORS, EFFECTS, Advice, Advisor, Effect
from hintfarm_cli.comparison.recommendation import LEAST_GAIN, Recommendation
from hintfarm_cli.comparison.render.cost_view import change_of, cost_text
from hintfarm_cli.comparison.seen_shapes import LEAST_SHARE, Proposal
from hintfarm_cli.comparison.workload import Workload, spell
from hintfarm_cli.text import pluralize
from hintfarm_core.comparison.costs import SECONDS
from hintfarm_core.text import plain
from hintfarm_core.v1.report_pb2 import Report

FORMAT_VERSION = 1
_PROMISE = (
    "A hint is a promise that the caller must keep, by padding its inputs if need be. A module refuses a "
    "call that breaks one; a raw kernel, or a module without guards, may give a wrong answer."
)
_PREFERRED = "A preference promises nothing: the module still serves every other shape."
_ASSUMED = "The shape is assumed. Give yours with --run-at, or a server's calls with --shapes."
# For each metric, the sentence for a gain and the sentence for a cost.
_WORDS = {
    "matrix_cores": ("moves {} onto the matrix cores", "moves {} off the matrix cores"),
    "spills": ("cuts the spills of {}", "adds spills to {}"),
    "occupancy": ("raises the occupancy of {}", "lowers the occupancy of {}"),
    "loops": ("removes loops from {}", "adds loops to {}"),
}


class AdviceView(NamedTuple):
    baseline: Report
    advisor: Advisor
    found: Sequence[Advice]
    proposals: Sequence[Proposal]
    workload: Workload
    is_assumed: bool
    # On top of the hints that were given.
    recommendation: Recommendation
    given_hints: Sequence[str]

    def text(self) -> str:
        if not self.advisor.dimensions:
            return "No input has a dynamic dimension, so there is nothing to hint."
        return "\n\n".join([*self._preferences(), self._as_given(), *self._search(), *self._recommended()])

    def json(self) -> str:
        hints, preferences, measured, obstacle, _ = self.recommendation
        recommendation = {
            "hints": [*self.given_hints, *hints],
            "preferences": preferences,
            "ratio": measured.ratio if measured else None,
            "costs": [MessageToDict(each) for each in measured.costs] if measured else [],
            "notMeasured": obstacle,
        }
        document = {
            "formatVersion": FORMAT_VERSION,
            "advice": [
                {
                    "hints": advice.hints,
                    "gains": [effect._asdict() for effect in advice.gains],
                    "costs": [effect._asdict() for effect in advice.costs],
                }
                for advice in self.found
            ],
            "preferences": [each._asdict() for each in self.proposals],
            "recommendation": recommendation,
            "tries": self.advisor.tries,
            "failedTries": self.advisor.failed_tries,
            "cutShort": self.advisor.cut_short,
            "note": _PROMISE,
        }
        return json.dumps(document, indent=2)

    def _preferences(self) -> Iterator[str]:
        if self.proposals:
            lines = [
                f"{each.share:4.0%} of the work, in {pluralize(each.calls, 'call')}: {plain(each.preference)}"
                for each in self.proposals
            ]
            yield "\n    ".join([_pasted([], [each.preference for each in self.proposals]), *lines])
        elif self.workload.seen:
            yield f"No shape has {LEAST_SHARE:.0%} of the work, so none is worth kernels of its own."

    def _as_given(self) -> str:
        kernels = self.baseline.kernels
        text = f"As given, on {self.baseline.target}: {pluralize(len(kernels), 'kernel')}"
        if contractions := [kernel for kernel in kernels if kernel.contraction]:
            matrix = sum(bool(kernel.instructions.matrix) for kernel in contractions)
            text += f", with {matrix} of {pluralize(len(contractions), 'matmul')} on the matrix cores"
        return text + "."

    def _search(self) -> Iterator[str]:
        advisor = self.advisor
        if not advisor.tries:
            yield _wrapped("There was no search for the weakest hints; --max-tries 32 makes one.")
            return
        for advice in self.found:
            lines = [*_sentences(advice.gains, 0), *(f"but {line}" for line in _sentences(advice.costs, 1))]
            yield "\n    ".join([_pasted(advice.hints, []), *lines])
        summary = f"Tried {pluralize(advisor.tries, 'hint set')}"
        summary += f", with divisors to {DIVISORS[-1]} and bounds from {BOUNDS[-1]}"
        summary += f"; {advisor.failed_tries} did not compile." if advisor.failed_tries else "."
        if advisor.cut_short:
            summary += " The search was cut short: a higher --max-tries may find weaker hints."
        yield _wrapped(
            summary + (" These gains are read from the code." if self.found else " None brought a gain.")
        )

    def _recommended(self) -> Iterator[str]:
        hints, preferences, measured, obstacle, _ = self.recommendation
        for each in self.recommendation.rejected:
            changes = [change_of(cost) for cost in each.measured.costs] if each.measured else []
            yield f"{_pasted(each.hints, each.preferences)}\n    gains too little: {'; '.join(changes)}"
        notes = [_PROMISE] * bool(hints) + [_PREFERRED] * bool(preferences)
        if notes := notes + [_ASSUMED] * bool(self.is_assumed and measured):
            yield _wrapped(" ".join(notes))
        if measured is None:
            yield _wrapped(f"Nothing was measured, so this rests on the code alone: {plain(obstacle)}.")
        elif measured.costs:
            several = len({sizes[0][0].function for sizes in self.workload.samples}) > 1
            first = measured.costs[0]
            how, what = ("Timed", "less time") if first.unit == SECONDS else ("Counted", "fewer instructions")
            lines = [
                f"{plain(spell(sizes, several))}: {cost_text(cost)} ({change_of(cost)})"
                for sizes, cost in zip(self.workload.samples, measured.costs, strict=True)
            ]
            yield "\n    ".join([f"{how} on {plain(first.device)}: {1 - measured.ratio:.0%} {what}.", *lines])
        if hints or preferences:
            yield f"Recommended:\n{_pasted([*self.given_hints, *hints], preferences)}"
        else:
            why = f" Nothing that was tried gains {LEAST_GAIN:.0%}." if measured else ""
            yield f"Recommended: no further hint or preference.{why}"


def _pasted(hints: Sequence[str], preferences: Sequence[str]) -> str:
    words = [("--hint", each) for each in hints] + [("--prefer", each) for each in preferences]
    return click.style(
        " ".join(f"{option} {shlex.quote(plain(value))}" for option, value in words), bold=True
    )


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 78, break_on_hyphens=False)


def _sentences(effects: Sequence[Effect], column: int) -> list[str]:
    counts = Counter(effect.metric for effect in effects)
    return [
        _WORDS[metric][column].format(
            pluralize(counts[metric], "matmul" if metric == "matrix_cores" else "kernel")
        )
        for metric in EFFECTS
        if counts[metric]
    ]
