"""Tables that know no format."""

from collections.abc import Sequence
from typing import NamedTuple

GOOD, BAD, QUIET = "good", "bad", "quiet"


class Cell(NamedTuple):
    text: str = ""
    tone: str = ""
    # What the HTML page sorts by, where that is not the text.
    order: float | None = None


class Column(NamedTuple):
    title: str
    # It holds names or messages from outside, which a format must keep inert. The others hold figures.
    words: bool = False
    # A narrow terminal leaves out the columns with the highest number first, and never those with 0.
    optional: int = 0


class Table(NamedTuple):
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    # A name from outside, which follows the title.
    subject: str = ""

    def first(self, count: int | None) -> "Table":
        """Its first rows, with a note of how many are left out."""
        if count is None or len(self.rows) <= count:
            return self
        return self._replace(
            rows=self.rows[:count], note=f"{len(self.rows) - count:,} more are not shown. {self.note}".strip()
        )

    def only(self, places: Sequence[int]) -> "Table":
        return self._replace(
            columns=[self.columns[place] for place in places],
            rows=[[row[place] for place in places] for row in self.rows],
        )

    def without_empty_columns(self) -> "Table":
        return self.only(
            [place for place in range(len(self.columns)) if any(row[place].text for row in self.rows)]
        )
