"""A file that may list photos, as rows of text: CSV, TSV, JSON, JSON Lines, Parquet, or `name label` lines."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bench.data.files import IMAGE_SUFFIXES, StoredFile
from bench.data.readers.delimited import DelimitedText, Row, cell_text, is_delimited
from bench.system.errors import UserError

_NAME_AND_REST = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})|\S+)(?:\s+(.*))?", re.I)


@dataclass(frozen=True)
class TableRows:
    """Titles, if there are any, are among them."""

    rows: list[Row]
    has_header: bool = False
    """Known to be the first row."""


def may_list_photos(name: str) -> bool:
    return is_delimited(name) or name.lower().removesuffix(".gz").endswith(
        (".txt", ".jsonl", ".ndjson", ".json", ".parquet")
    )


def read_rows_of(file: StoredFile, only_head: bool = False) -> TableRows:
    """With `only_head`, at least the first rows."""
    name = file.name.lower().removesuffix(".gz")
    if name.endswith(".parquet"):
        from bench.data.readers.parquet import records

        return _from_records(enumerate(records(file), 1))
    if name.endswith(".json"):
        return _from_records(_json_array(file))
    text = DelimitedText(file, only_head)
    if name.endswith((".jsonl", ".ndjson")):
        return _from_records(_json_lines(text))
    if name.endswith(".txt") and not text.is_regular:
        return TableRows([(line, _spaced(row.strip())) for line, row in enumerate(text.lines, 1) if row.strip()])
    return TableRows(text.head() if only_head else list(text.rows()))


def _spaced(row: str) -> list[str]:
    """A name may hold spaces up to its extension, and so may a label, unless only numbers follow its first word."""
    match = _NAME_AND_REST.fullmatch(row)
    assert match
    words = (match[2] or "").split()
    is_one_label = not all(re.fullmatch(r"[-+.\d]+", word) for word in words[1:]) or (
        len(words) == 2 and not words[0].isdecimal()
    )
    return [match[1], *([match[2]] if is_one_label else words)]


def _json_lines(text: DelimitedText) -> Iterator[tuple[int, object]]:
    for line, row in enumerate(text.lines, 1):
        try:
            if row.strip():
                yield line, json.loads(row)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{text.name}, line {line} is not JSON: write one object a line.") from error


def _json_array(file: StoredFile) -> Iterable[tuple[int, object]]:
    """Its items count as lines. Any other JSON lists nothing."""
    if b"[" not in file.read_table(8):
        return []
    try:
        items = json.loads(file.read_table())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file.name} is not whole JSON: export it again.") from error
    return enumerate(items if isinstance(items, list) else [], 1)


def _from_records(records: Iterable[tuple[int, object]]) -> TableRows:
    objects = [(line, record) for line, record in records if isinstance(record, dict)]
    titles = list(dict.fromkeys(title for _, record in objects for title in record))
    rows = [(line, [cell_text(record.get(title)) for title in titles]) for line, record in objects]
    return TableRows([(0, titles), *rows] if rows else [], has_header=True)
