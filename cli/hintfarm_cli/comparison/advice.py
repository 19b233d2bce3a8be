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
from hintfarm_core.hintable_inputs import Place, Promises, dynamic_dimensions, intersection, nearest
from hintfarm_core.hints import Hint
from hintfarm_core.v1.report_pb2 import Report

# The strongest is last. Tile sizes are powers of two.
DIVISORS = (2, 4, 8, 16, 32, 64, 128)
BOUNDS = (65536, 4096, 512, 64)
# The metrics whose change is a gain or a cost, the most valuable first.
EFFECTS = ("matrix_cores", "spills", "occupancy", "loops")

# Compiles with some more hints. Gives None where that fails.
Compile = Callable[[Sequence[str]], Report | None]
# For each dimension, how far up its ladder to go. 0 is no hint.
_Levels = tuple[int, ...]


class Effect(NamedTuple):
    metric: str
    # Its name without the advice.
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
        divisors = self._ladders([Hint(multiple=divisor) for divisor in DIVISORS]), EFFECTS[:-1]
        bounds = self._ladders([Hint(maximum=bound) for bound in BOUNDS]), EFFECTS
        searches = [(ladders, self._strongest(ladders), wanted) for ladders, wanted in (divisors, bounds)]
        found: list[Advice] = []
        for metric in EFFECTS:
            for ladders, top, wanted in searches:
                strongest = self._try(ladders, top)
                gains = [gain for gain in strongest.gains if gain.metric == metric] if strongest else []
                for gain in gains if metric in wanted else ():
                    if (advice := _only(wanted, self._weakest(ladders, top, gain))) not in found:
                        found.append(advice)
        return sorted(found, key=_most_valuable_first)

    def _ladders(self, rungs: Sequence[Hint]) -> list[list[Hint]]:
        """For each dimension, the rungs that say something new and leave a size above 0."""
        ladders = []
        for name, places in self.dimensions.items():
            known = [self._promises.at([place]) for place in places]
            ladders.append(
                [
                    name._replace(maximum=rung.maximum, multiple=rung.multiple)
                    for rung in rungs
                    if all(nearest(intersection([hint, rung]), 1) for hint in known)
                    and any(intersection([hint, rung]) != hint for hint in known)
                ]
            )
        return ladders

    def _strongest(self, ladders: list[list[Hint]]) -> _Levels:
        """The strongest hints that compile."""
        levels = tuple(map(len, ladders))
        while self._try(ladders, levels) is None:
            levels = tuple(max(0, level - 1) for level in levels)
        return levels

    def _weakest(self, ladders: list[list[Hint]], levels: _Levels, gain: Effect) -> Advice:
        # A whole dimension is the largest promise to be spared, so all of those are tried first.
        for place in range(len(levels)):
            if self._brings(ladders, _with(levels, place, 0), gain):
                levels = _with(levels, place, 0)
        for place in range(len(levels)):
            too_weak = 0
            while levels[place] - too_weak > 1:
                middle = _with(levels, place, (too_weak + levels[place] + 1) // 2)
                if self._brings(ladders, middle, gain):
                    levels = middle
                else:
                    too_weak = middle[place]
        advice = self._try(ladders, levels)
        assert advice is not None
        return advice

    def _brings(self, ladders: list[list[Hint]], levels: _Levels, gain: Effect) -> bool:
        advice = self._try(ladders, levels)
        return advice is not None and gain in advice.gains

    def _try(self, ladders: list[list[Hint]], levels: _Levels) -> Advice | None:
        hints = tuple(str(ladder[level - 1]) for ladder, level in zip(ladders, levels, strict=True) if level)
        if hints not in self._tried:
            if self.tries == self._max_tries:
                self.cut_short = True
                return None
            report = self._compile(hints)
            self._tried[hints] = None if report is None else _advice(hints, self._baseline, report)
        return self._tried[hints]


def _dimensions(report: Report, each_input: bool) -> dict[Hint, list[Place]]:
    """What to try hints on, each as a hint with no values, with the places that it names."""
    places = [place for function in report.functions for place in dynamic_dimensions(function)]
    several = len({place.function for place in places}) > 1
    dimensions: dict[Hint, list[Place]] = {}
    for place in sorted(places, key=lambda place: place.dimension or 0):
        own = Hint(place.function if several else None, place.argument, place.dimension)
        dimensions.setdefault(own if each_input else Hint(dimension=place.dimension), []).append(place)
    return dimensions


def _with(levels: _Levels, place: int, level: int) -> _Levels:
    return (*levels[:place], level, *levels[place + 1 :])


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
