"""Counts the shapes of a model's calls, and says when one deserves kernels of its own."""

from collections import Counter

from hintfarm_runtime.loader.signature import Sizes

HOT_CALLS = 32
LEAST_SHARE = 0.05
MOST_VARIANTS = 8
# After this many calls the counts start again, so that they follow the traffic and stay small.
_WINDOW_CALLS = 4096
# A size for each dynamic dimension, or None where any will do.
Pattern = tuple[int | None, ...]


class HotShapes:
    def __init__(self) -> None:
        self._counts = Counter[Pattern]()
        self._calls = 0
        self._chosen: set[Pattern] = set()

    def count(self, sizes: Sizes) -> Pattern | None:
        """Count a call, and return the pattern that it has made hot, if any."""
        if len(self._chosen) == MOST_VARIANTS or sizes in self._chosen or not all(sizes):
            return None
        if self._calls == _WINDOW_CALLS:
            self._counts, self._calls = Counter(), 0
        self._calls += 1
        self._counts[sizes] += 1
        pattern: Pattern = sizes
        # A decoder never repeats a shape, as its cache grows. What repeats is its sizes of 1.
        if self._counts[sizes] <= 2 and 1 in sizes and set(sizes) != {1}:
            pattern = tuple(1 if size == 1 else None for size in sizes)
            self._counts[pattern] += 1
        if pattern in self._chosen or self._counts[pattern] < max(HOT_CALLS, LEAST_SHARE * self._calls):
            return None
        self._chosen.add(pattern)
        return pattern

    def forget(self, pattern: Pattern) -> None:
        """Let a pattern become hot again."""
        self._chosen.discard(pattern)
        del self._counts[pattern]
