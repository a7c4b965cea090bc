"""Delimited text as spreadsheets save it: comma, semicolon or tab, with or without a byte-order mark."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from bench.data.files import StoredFile, stored_file
from bench.data.split_names import SIDE_WORDS, UNASSIGNED
from bench.system.errors import UserError
from bench.system.spreadsheet import as_written

Row = tuple[int, list[str]]
"""A line number, and the cells without the spaces around them."""

HEAD_ROWS = 30
"""Titles and the header must be within this many rows of the top."""
HEAD_BYTES = 1 << 16
LABEL_COLUMNS = ("label", "labels", "class", "classname", "category", "target", "choice")
SPLIT_COLUMNS = ("split", "set", "subset")
GROUP_COLUMNS = ("group", "groupid")


def is_delimited(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def read_rows(path: Path) -> list[Row]:
    """Every row that is not empty."""
    return list(DelimitedText(stored_file(path, str(path))).rows())


class DelimitedText:
    def __init__(self, file: StoredFile, only_head: bool = False) -> None:
        self.name = file.name
        content = file.read_table(HEAD_BYTES) if only_head else file.read_table()
        if only_head and len(content) == HEAD_BYTES:
            content = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1]
        try:
            self.lines = [line.decode("utf-8-sig") for line in content.splitlines(keepends=True)]
        except UnicodeDecodeError as error:
            raise UserError(f'{self.name} is not UTF-8 text: save it as "CSV UTF-8".') from error
        if b"\0" in content:
            raise UserError(f'{self.name} is not plain text: save it as "CSV UTF-8".')
        self.delimiter = max(",;\t", key=self._regularity)

    @property
    def is_regular(self) -> bool:
        """Whether the delimiter cuts most of the first rows alike."""
        return 2 * self._regularity(self.delimiter)[0] > sum(bool(line.strip()) for line in self.lines[:HEAD_ROWS])

    def rows(self) -> Iterator[Row]:
        reader = csv.reader(self.lines, delimiter=self.delimiter, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                stripped = [as_written(cell.strip()) for cell in cells]
                if any(stripped):
                    yield line, stripped
                line = reader.line_num + 1
        except csv.Error as error:
            raise UserError(f"{self.name}, line {line}: {error}. Look for a quote that is not closed.") from error

    def head(self) -> list[Row]:
        return list(islice(self.rows(), HEAD_ROWS))

    def _regularity(self, delimiter: str) -> tuple[int, int]:
        """How many of the first rows this delimiter cuts into equally many cells, and how many cells."""
        reader = csv.reader(self.lines[:HEAD_ROWS], delimiter=delimiter, skipinitialspace=True)
        try:
            widths = Counter(len(cells) for cells in reader if len(cells) > 1)
        except csv.Error:
            return 0, 0
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))


def column_key(title: str) -> str:
    """`File name`, `file_name` and `FILENAME` are one title."""
    return re.sub(r"[\W_]+", "", title.lower())


def find_column(header: Sequence[str], titles: Iterable[str]) -> int | None:
    """The position of the first of `titles` that the header has."""
    keys = [column_key(cell) for cell in header]
    return next((keys.index(title) for title in titles if title in keys), None)


def named_column(header: Sequence[str], name: str) -> int | None:
    """The one that a user means by a title, or by a number from 1."""
    if name in header:
        return header.index(name)
    if name.isdecimal() and 1 <= int(name) <= len(header):
        return int(name) - 1
    return find_column(header, [column_key(name)] if column_key(name) else [])


def parse_side(cell: str, where: str, default: int = UNASSIGNED) -> int:
    if cell and cell.lower() not in SIDE_WORDS:
        raise UserError(f"{where}: the split is {cell!r}. Write train, val or test, or leave it empty.")
    return SIDE_WORDS.get(cell.lower(), default)


def cell_text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value).strip()
