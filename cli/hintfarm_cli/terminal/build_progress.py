"""Prints a build's progress and summary on standard error."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from hintfarm._build.outputs import Output, Status
from hintfarm_cli.terminal.diagnostics import failure_lines
from hintfarm_cli.text import pluralize
from hintfarm_core.text import plain

# One mistake can fail thousands of outputs. The later ones get a line each.
_FAILURES_IN_FULL = 10
# A new compiler changes every output.
_DIFFERENCES_SHOWN = 25
# The time between progress lines when standard error is not a terminal.
_LOG_SECONDS = 30
_WORDS = {
    Status.COMPILED: "compiled",
    Status.CACHED: "from the cache",
    Status.UP_TO_DATE: "up to date",
    Status.DIFFERS: "would differ",
    Status.FAILED: "failed",
}


class BuildProgress:
    def __init__(self, total: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.total = total
        self.counts = Counter[Status]()
        self._requested = self._differing = 0
        self._failed: list[str] = []
        self._clock = clock
        self._started = self._logged = clock()
        self._on_terminal = False

    @property
    def done(self) -> int:
        return self.counts.total() - self.counts[Status.REMOVED]

    def add(self, output: Output) -> None:
        self.counts[output.status] += 1
        self._requested += output.result is not None
        name = plain(output.record.folder)
        if output.differences:
            self._differing += 1
            if self._differing <= _DIFFERENCES_SHOWN:
                _log(f"{name}: {plain('; '.join(output.differences))}")
            elif self._differing == _DIFFERENCES_SHOWN + 1:
                _log("more outputs differ; --json lists them all")
        if output.status == Status.FAILED and output.result and output.source:
            failure = output.result.failure
            if len(self._failed) < _FAILURES_IN_FULL:
                self._failed.append(f"{name} ({output.record.failure})")
                lines = failure_lines(failure, output.source, output.source.name)
                _log("\n  ".join([f"{name}: failed", *lines]))
            else:
                _log(f"{name}: failed: {plain(failure.message.partition(chr(10))[0])}")
        if not self._on_terminal and self._clock() - self._logged >= _LOG_SECONDS:
            self._logged = self._clock()
            _log(self.progress())

    def progress(self) -> str:
        text = f"{self.done:,}/{self.total:,}"
        if self.done:
            text += f"  {self._tally()}"
        # Outputs that were up to date took no time, and say nothing about the rest.
        if self._requested:
            seconds = (self._clock() - self._started) / self._requested * (self.total - self.done)
            text += f"  {timedelta(seconds=round(seconds))} left"
        return text

    def summary(self) -> str:
        lines = [f"failed: {name}" for name in sorted(self._failed)]
        if more := self.counts[Status.FAILED] - len(self._failed):
            lines.append(f"failed: {more:,} more")
        total = f"{pluralize(self.total, 'output')} in {self._clock() - self._started:.1f} s: {self._tally()}"
        if removed := self.counts[Status.REMOVED]:
            total += f"; {removed:,} no longer in the manifest"
        return "\n".join([*lines, total])

    def _tally(self) -> str:
        return ", ".join(
            f"{self.counts[status]:,} {word}" for status, word in _WORDS.items() if self.counts[status]
        )

    @contextmanager
    def bar(self) -> Iterator[None]:
        """On a terminal, keep a bar below the messages."""
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        def render() -> Table:
            row = Table.grid(padding=(0, 1))
            row.add_row(ProgressBar(self.total, self.done, width=20), self.progress())
            return row

        console = Console(stderr=True, soft_wrap=True)
        self._on_terminal = console.is_interactive
        with Live(get_renderable=render, console=console, transient=True, redirect_stdout=False):
            yield


def _log(text: str) -> None:
    # Look sys.stderr up on each call: the progress bar replaces it, to print above itself.
    print(text, file=sys.stderr)
