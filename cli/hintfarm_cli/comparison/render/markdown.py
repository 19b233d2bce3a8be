"""Renders a comparison as GitHub Markdown, for a pull request."""

import re
from collections.abc import Iterator

from hintfarm_cli.comparison.render import view
from hintfarm_cli.comparison.render.arm_view import ArmView
from hintfarm_cli.comparison.render.outline import outline
from hintfarm_cli.comparison.render.table import BAD, Cell, Column, Table
from hintfarm_core.text import plain
from hintfarm_core.v1.compare_pb2 import Comparison


def to_markdown(comparison: Comparison, everything: bool) -> str:
    blocks = ["## hintfarm comparison", f"**{_escaped(view.verdict(comparison).text)}**"]
    for item in outline(comparison, everything):
        if isinstance(item, ArmView):
            blocks += [f"### {_code(item.name)} against {_code(comparison.arms[0].name)}", item.counts()]
        elif isinstance(item, Table):
            blocks += _table(item)
        else:
            blocks.append(_escaped(item.text))
    return "\n\n".join(blocks) + "\n"


def _table(table: Table) -> Iterator[str]:
    if table.rows:
        yield f"**{table.title}** {_code(table.subject)}".strip()
        lines = [
            [column.title for column in table.columns],
            [":--" if column.words or not index else "--:" for index, column in enumerate(table.columns)],
            *(list(map(_cell, table.columns, row)) for row in table.rows),
        ]
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
    if table.note:
        yield _escaped(table.note)


def _cell(column: Column, cell: Cell) -> str:
    if column.words:
        return _code(cell.text)
    return f"**{_escaped(cell.text)}**" if cell.tone == BAD else _escaped(cell.text)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", plain(text))


def _code(text: str) -> str:
    """Format text as code, which is the only way to keep GitHub from linking URLs, users and issues."""
    text = plain(" ".join(text.split()))
    if re.search(r"[`|]", text):
        return "<code>" + re.sub(r"[^A-Za-z0-9 ]", lambda found: f"&#{ord(found[0])};", text) + "</code>"
    return f"`{text}`" if text else ""
