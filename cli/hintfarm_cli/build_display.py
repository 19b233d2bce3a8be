"""A build's progress and summary, on standard error."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from hintfarm._build.outputs import Output, Status
from hintfarm_cli.diagnostics import failure_lines
from hintfarm_cli.text import counted, plain

# One mistake can fail thousands of outputs. The later ones get a line each.
_FAILURES_IN_FULL = 10
# A new compiler changes every output.
_DIFFERENCES_SHOWN = 25
# Between the lines of progress in a log, which has no bar.
_LOG_SECONDS = 30
_WORDS = {
    Status.COMPILED: "compiled",
    Status.CACHED: "from the cache",
    Status.UP_TO_DATE: "up to date",
    Status.DIFFERS: "would differ",
    Status.FAILED: "failed",
}


class Display:
    def __init__(self, total: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.total = total
        self.counts = Counter[Status]()
        self._asked = self._differing = 0
        self._failed: list[str] = []
        self._clock = clock
        self._started = self._logged = clock()
        self._on_terminal = False

    @property
    def done(self) -> int:
        return self.counts.total() - self.counts[Status.REMOVED]

    def add(self, output: Output) -> None:
        self.counts[output.status] += 1
        self._asked += output.result is not None
        name = plain(output.record.folder)
        if output.differences:
            self._differing += 1
            if self._differing <= _DIFFERENCES_SHOWN:
                _say(f"{name}: {plain('; '.join(output.differences))}")
            elif self._differing == _DIFFERENCES_SHOWN + 1:
                _say("more outputs differ; --json lists them all")
        if output.status == Status.FAILED and output.result and output.source:
            failure = output.result.failure
            if len(self._failed) < _FAILURES_IN_FULL:
                self._failed.append(f"{name} ({output.record.failure})")
                lines = failure_lines(failure, output.source, output.source.name)
                _say("\n  ".join([f"{name}: failed", *lines]))
            else:
                _say(f"{name}: failed: {plain(failure.message.partition(chr(10))[0])}")
        if not self._on_terminal and self._clock() - self._logged >= _LOG_SECONDS:
            self._logged = self._clock()
            _say(self.progress())

    def progress(self) -> str:
        text = f"{self.done:,}/{self.total:,}"
        if self.done:
            text += f"  {self._tally()}"
        # Outputs that were up to date took no time, and say nothing about the rest.
        if self._asked:
            seconds = (self._clock() - self._started) / self._asked * (self.total - self.done)
            text += f"  {timedelta(seconds=round(seconds))} left"
        return text

    def summary(self) -> str:
        lines = [f"failed: {name}" for name in sorted(self._failed)]
        if more := self.counts[Status.FAILED] - len(self._failed):
            lines.append(f"failed: {more:,} more")
        stale = f"; {self.counts[Status.REMOVED]:,} no longer in the manifest" * bool(
            self.counts[Status.REMOVED]
        )
        seconds = self._clock() - self._started
        return "\n".join(
            [*lines, f"{counted(self.total, 'output')} in {seconds:.1f} s: {self._tally()}{stale}"]
        )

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


def _say(text: str) -> None:
    # Through sys.stderr as it is now: the bar replaces it, to print above itself.
    print(text, file=sys.stderr)
