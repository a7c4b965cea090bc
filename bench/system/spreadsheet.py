"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from bench.system.atomic import write_atomically

# A signed number such as the class name "-1" is no formula, and stays as it is.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)([\t\r]|\s*[=+\-@])")


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Write UTF-8 atomically. Text that a spreadsheet would run gets a leading apostrophe; None is an empty cell."""
    table = io.StringIO()
    csv.writer(table).writerows(map(_inert, row) for row in (header, *rows))
    text = table.getvalue()
    # Excel needs the byte order mark to read anything but ASCII, while plain readers glue it to the first name.
    write_atomically(path, text.encode("utf-8" if text.isascii() else "utf-8-sig", "backslashreplace"))


def as_written(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell, 1) else cell


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
