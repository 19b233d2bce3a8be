"""Draws a progress bar for each target of a compile."""

import threading
from collections.abc import Sequence
from typing import Self

from hintfarm_core.text import plain
from hintfarm_core.v1.farm_pb2 import STATE_DONE, STATE_FAILED, STATE_RUNNING, Progress

# A cache hit is over before this, and so never loads rich.
_DELAY_SECONDS = 0.25
_REFRESH_SECONDS = 0.1


class CompileProgress:
    """Draws from a thread of its own, and leaves nothing on the screen."""

    def __init__(self, targets: Sequence[str]) -> None:
        self._latest: dict[str, Progress | None] = dict.fromkeys(target.strip().lower() for target in targets)
        self._last_kernel: dict[str, str] = {}
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join()

    def update(self, progress: Progress) -> None:
        self._latest[progress.target] = progress
        if progress.kernels:
            self._last_kernel[progress.target] = progress.kernels[-1].name

    def _draw(self) -> None:
        if self._ended.wait(_DELAY_SECONDS):
            return
        from rich import progress as bars
        from rich.console import Console
        from rich.table import Column

        display = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(20),
            bars.TimeElapsedColumn(),
            bars.TextColumn(
                "{task.fields[activity]}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            expand=True,
        )
        tasks = {
            target: display.add_task(plain(target), total=None, activity="") for target in list(self._latest)
        }
        with display:
            while not self._ended.wait(_REFRESH_SECONDS):
                for target, task in tasks.items():
                    latest = self._latest[target] or Progress(target=target, state=STATE_RUNNING)
                    ended = latest.state in (STATE_DONE, STATE_FAILED)
                    # The link is one more step.
                    total = latest.kernels_total + 1 if latest.kernels_total or ended else None
                    done = total if ended else latest.kernels_done
                    display.update(task, total=total, completed=done, activity=self._activity(latest))
                display.refresh()

    def _activity(self, progress: Progress) -> str:
        if progress.state in (STATE_DONE, STATE_FAILED):
            return "done" if progress.state == STATE_DONE else "failed"
        if not progress.kernels_total:
            return "compiling" if progress.state == STATE_RUNNING else "queued"
        left = progress.kernels_done < progress.kernels_total
        last = plain(self._last_kernel.get(progress.target, "")) if left else "linking"
        return f"{progress.kernels_done}/{progress.kernels_total} kernels  {last}"
