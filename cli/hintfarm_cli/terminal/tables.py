"""Prints lines and tables, and never interprets their text as markup or control codes."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from hintfarm_core.text import plain

# In a file or a pipe a row stays on one line, for grep.
_UNWRAPPED = 10_000


class Printer:
    """Prints to standard output."""

    def __init__(self) -> None:
        self._console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED)

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        self._print(Padding.indent(Text(plain(text), style, overflow="fold"), indent))

    def table(self, titles: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 0) -> None:
        """Print a table, unless it has no rows. Only the last column wraps, so put long text there."""
        table = Table(
            *(Column(title, no_wrap=True, overflow="fold") for title in titles[:-1]),
            Column(titles[-1], overflow="fold"),
            box=None,
            pad_edge=False,
            show_header=any(titles),
            header_style="dim",
        )
        for row in rows:
            table.add_row(*(Text(plain(str(cell))) for cell in row))
        if table.row_count:
            self._print(Padding.indent(table, indent))

    def _print(self, block: Padding) -> None:
        with self._console.capture() as captured:
            self._console.print(block)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))
