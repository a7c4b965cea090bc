"""A table of text that the terminal, Markdown and the page each draw in their own way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool = True
    optional: bool = False
    """A narrow terminal leaves it out."""


@dataclass(frozen=True)
class Cell:
    text: str = ""
    detail: str = ""
    """In smaller print under the text."""


Row = dict[Column, Cell]


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    """All have the same columns in the same order."""
    caption: str = ""

    @property
    def columns(self) -> list[Column]:
        """Those that have something to show."""
        return [column for column in self.rows[0] if any(row[column].text for row in self.rows)]
