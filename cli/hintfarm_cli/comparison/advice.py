"""Searches for the weakest hints that bring each gain.

The search starts from the strongest hints. For each gain that they bring to a kernel, it weakens one
dimension after another, by bisection, as far as the gain lasts. Tries are shared between gains, and all
advice is a try that was really compiled.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hintfarm_core.comparison import metrics
from hintfarm_core.comparison.pairing import match_kernels
from hintfarm_core.hintable_inputs import Input, Promises, dynamic_dimensions
from hintfarm_core.hints import Hint
from hintfarm_core.ranges import Interval
from hintfarm_core.v1.report_pb2 import Report

# The strongest is last. Tile sizes are powers of two.
DIVISORS = (2, 4, 8, 16, 32, 64, 128)
BOUNDS = (65536, 4096, 512, 64)
# The metrics whose change is a gain or a cost, the most valuable first.
EFFECTS = ("matrix_cores", "spills", "occupancy", "loops")

# Compiles with additional hints, and returns None if that fails.
Compile = Callable[[Sequence[str]], Report | None]
# For each dimension, the number of its chosen candidate, counting from the weakest. 0 is no hint.
_Levels = tuple[int, ...]


class Effect(NamedTuple):
    metric: str
    # The kernel's name in the baseline.
    kernel: str


class Advice(NamedTuple):
    hints: list[str]
    gains: list[Effect]
    costs: list[Effect]


class Advisor:
    def __init__(self, baseline: Report, compile_: Compile, max_tries: int, each_input: bool = False) -> None:
        self._baseline, self._compile, self._max_tries = baseline, compile_, max_tries
        self._tried: dict[tuple[str, ...], Advice | None] = {(): Advice([], [], [])}
        self._promises = Promises([baseline])
        self.dimensions = _dimensions(baseline, each_input)
        # The search ran out of tries, so weaker hints or more gains may exist.
        self.cut_short = False

    @property
    def tries(self) -> int:
        return len(self._tried) - 1

    @property
    def failed_tries(self) -> int:
        return sum(advice is None for advice in self._tried.values())

    def advise(self) -> list[Advice]:
        # Under a divisor a kernel is tiled anew, and its loops say nothing about the old ones.
        divisors = self._candidates([Interval(multiple=divisor) for divisor in DIVISORS]), EFFECTS[:-1]
        bounds = self._candidates([Interval(max=bound) for bound in BOUNDS]), EFFECTS
        searches = [
            (candidates, self._strongest(candidates), wanted) for candidates, wanted in (divisors, bounds)
        ]
        found: list[Advice] = []
        for metric in EFFECTS:
            for candidates, top, wanted in searches:
                strongest = self._try(candidates, top)
                gains = [gain for gain in strongest.gains if gain.metric == metric] if strongest else []
                for gain in gains if metric in wanted else ():
                    if (advice := _only(wanted, self._weakest(candidates, top, gain))) not in found:
                        found.append(advice)
        return sorted(found, key=_most_valuable_first)

    def _candidates(self, steps: Sequence[Interval]) -> list[list[Hint]]:
        """Return, for each dimension, the candidate hints that add information and allow a size above 0."""
        candidates = []
        for name, inputs in self.dimensions.items():
            known = [self._promises.at([input_]) for input_ in inputs]
            candidates.append(
                [
                    name._replace(values=step)
                    for step in steps
                    if all(values.intersect(step).nearest(1) for values in known)
                    and any(values.intersect(step) != values for values in known)
                ]
            )
        return candidates

    def _strongest(self, candidates: list[list[Hint]]) -> _Levels:
        """Return the strongest hints that compile."""
        levels = tuple(map(len, candidates))
        while self._try(candidates, levels) is None:
            levels = tuple(max(0, level - 1) for level in levels)
        return levels

    def _weakest(self, candidates: list[list[Hint]], levels: _Levels, gain: Effect) -> Advice:
        # Dropping a dimension's hint saves the caller the most, so that is tried first for each.
        for index in range(len(levels)):
            if self._brings(candidates, _with(levels, index, 0), gain):
                levels = _with(levels, index, 0)
        for index in range(len(levels)):
            too_weak = 0
            while levels[index] - too_weak > 1:
                middle = _with(levels, index, (too_weak + levels[index] + 1) // 2)
                if self._brings(candidates, middle, gain):
                    levels = middle
                else:
                    too_weak = middle[index]
        advice = self._try(candidates, levels)
        assert advice is not None
        return advice

    def _brings(self, candidates: list[list[Hint]], levels: _Levels, gain: Effect) -> bool:
        advice = self._try(candidates, levels)
        return advice is not None and gain in advice.gains

    def _try(self, candidates: list[list[Hint]], levels: _Levels) -> Advice | None:
        hints = tuple(str(each[level - 1]) for each, level in zip(candidates, levels, strict=True) if level)
        if hints not in self._tried:
            if self.tries == self._max_tries:
                self.cut_short = True
                return None
            report = self._compile(hints)
            self._tried[hints] = None if report is None else _advice(hints, self._baseline, report)
        return self._tried[hints]


def _dimensions(report: Report, each_input: bool) -> dict[Hint, list[Input]]:
    """Map each dimension to try, written as a hint with no range, to the inputs that it covers."""
    inputs = [input_ for function in report.functions for input_ in dynamic_dimensions(function)]
    several = len({input_.function for input_ in inputs}) > 1
    dimensions: dict[Hint, list[Input]] = {}
    for input_ in sorted(inputs, key=lambda input_: input_.dimension or 0):
        own = Hint(input_.function if several else None, input_.argument, input_.dimension)
        dimensions.setdefault(own if each_input else Hint(dimension=input_.dimension), []).append(input_)
    return dimensions


def _with(levels: _Levels, index: int, level: int) -> _Levels:
    return (*levels[:index], level, *levels[index + 1 :])


def _advice(hints: Sequence[str], baseline: Report, report: Report) -> Advice:
    signs: dict[Effect, set[bool]] = {}
    for old, new, _ in match_kernels(baseline.kernels, report.kernels):
        for change in metrics.changes(old, new):
            if old is not None and change.metric in EFFECTS and change.delta:
                better = change.delta * metrics.better(change.metric) > 0
                signs.setdefault(Effect(change.metric, old.name), set()).add(better)
    return Advice(
        list(hints),
        gains=[effect for effect, found in signs.items() if False not in found],
        costs=[effect for effect, found in signs.items() if False in found],
    )


def _only(wanted: Sequence[str], advice: Advice) -> Advice:
    gains, costs = ([each for each in effects if each.metric in wanted] for effects in advice[1:])
    return Advice(advice.hints, gains, costs)


def _most_valuable_first(advice: Advice) -> list[int]:
    counts = Counter(gain.metric for gain in advice.gains)
    return [-counts[metric] for metric in EFFECTS]
