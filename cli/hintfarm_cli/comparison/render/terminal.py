"""Prints a comparison on a terminal of any width."""

import rich.table
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from hintfarm_cli.comparison.render import view
from hintfarm_cli.comparison.render.arm_view import ArmView
from hintfarm_cli.comparison.render.outline import outline
from hintfarm_cli.comparison.render.table import BAD, GOOD, QUIET, Cell, Table
from hintfarm_core.text import plain
from hintfarm_core.v1.compare_pb2 import Comparison

_STYLES = {GOOD: "green", BAD: "red", QUIET: "dim", "": ""}
# A name or message is folded to this share of the width before a column of numbers is left out for it.
_WORDS_SHARE = 0.45


def print_comparison(console: Console, comparison: Comparison, everything: bool) -> None:
    for item in outline(comparison, everything):
        if isinstance(item, ArmView):
            console.rule(Text(plain(item.title), "bold"), align="left", style="dim")
            console.print(Text(item.counts()), end="\n\n")
        elif isinstance(item, Table):
            print_table(console, item)
        else:
            console.print(_text(item), end="\n\n")
    console.print(_text(view.verdict(comparison)))


def print_table(console: Console, table: Table) -> None:
    if table.rows:
        table = _fitted(table, console.width)
        grid = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for index, column in enumerate(table.columns):
            left = column.words or index == 0
            grid.add_column(
                column.title, justify="left" if left else "right", no_wrap=not column.words, overflow="fold"
            )
        for row in table.rows:
            grid.add_row(*map(_text, row))
        console.print(Text(plain(f"{table.title} {table.subject}".strip()), "bold"), grid)
    if table.note:
        console.print(_text(Cell(table.note, QUIET)))
    if table.rows or table.note:
        console.print()


def _fitted(table: Table, width: int) -> Table:
    needs = {}
    for index, column in enumerate(table.columns):
        longest = max(len(column.title), *(cell_len(row[index].text) for row in table.rows))
        needs[index] = 2 + (min(longest, round(width * _WORDS_SHARE)) if column.words else longest)
    for rank in sorted({column.optional for column in table.columns} - {0}, reverse=True):
        if sum(needs.values()) - 2 > width:
            needs = {index: need for index, need in needs.items() if table.columns[index].optional != rank}
    return table.only(list(needs))


def _text(cell: Cell) -> Text:
    return Text(plain(cell.text), _STYLES[cell.tone])
