"""Interleaved rounds of measurements, and the table's rows."""

import operator
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Samples = Sequence[float]


def timed(action: Callable[..., object], *arguments: object, **keywords: object) -> float:
    start = time.perf_counter()
    action(*arguments, **keywords)
    return time.perf_counter() - start


def interleave(rounds: int, sides: Mapping[str, Callable[[int], float]]) -> dict[str, list[float]]:
    """Measure each side once a round. The order rotates, so that drift falls on all alike."""
    names = list(sides)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for round_ in range(rounds):
        for name in names[round_ % len(names) :] + names[: round_ % len(names)]:
            samples[name].append(sides[name](round_))
    return samples


def best(samples: Mapping[str, Samples], prefix: str) -> Samples:
    """Of the sides whose names begin with `prefix`, the one that took the least time."""
    return min((each for name, each in samples.items() if name.startswith(prefix)), key=statistics.fmean)


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


@dataclass
class Row:
    """One line of the table. The ratio is the median of the rounds' own ratios of `ours` to `baseline`."""

    work: str
    ours: Samples
    baseline: Samples
    at_most: float | None = None
    at_least: float | None = None
    wrapper: Samples = ()
    unit: Callable[[float], str] = seconds
    # Rounds that do unequal work are added up, and not compared one by one.
    summed: bool = False
    # Show how many times faster hintfarm is, and not its share of the time.
    as_speed: bool = False

    def ratios(self, baseline: Samples) -> tuple[float, list[float]]:
        above, below = (baseline, self.ours) if self.as_speed else (self.ours, baseline)
        each = list(map(operator.truediv, above, below))
        return sum(above) / sum(below) if self.summed else statistics.median(each), each

    def __str__(self) -> str:
        ratio, each = self.ratios(self.baseline)
        middle = sum if self.summed else statistics.median
        target = met = ""
        if self.at_most is not None:
            target, met = f"≤ {self.at_most:g}", "yes" if ratio <= self.at_most else "**no**"
        if self.at_least is not None:
            target, met = f"≥ {self.at_least:g}", "yes" if ratio >= self.at_least else "**no**"
        spread = f" ({min(each):.3g} to {max(each):.3g})" if len(each) > 1 else ""
        wrapper = f"{self.ratios(self.wrapper)[0]:.3g}" if self.wrapper else ""
        figures = [self.unit(middle(self.ours)), self.unit(middle(self.baseline)), f"{ratio:.3g}{spread}"]
        return f"| {' | '.join([self.work, *figures, target, met, wrapper])} |"
