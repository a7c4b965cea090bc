"""Which columns of a list of photos hold the label. Where the data leaves that open, the user is asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bench.data.readers.delimited import (
    GROUP_COLUMNS,
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    column_key,
    find_column,
    named_column,
)
from bench.data.readers.one_label import require_no_boxes, single_labels
from bench.data.readers.photo_list import ID_COLUMNS, PhotoList
from bench.data.samples import UNLABELLED
from bench.system.errors import UserError

BOOKKEEPING = (
    *(*ID_COLUMNS, *SPLIT_COLUMNS, *GROUP_COLUMNS, "", "index", "unnamed0", "width", "height", "fold", "kfold"),
    *("annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"),  # Label Studio's
)
ON, OFF = {"1", "1.0", "true"}, {"0", "0.0", "false", ""}
FLAGS = ON | OFF
MOST_NAMED = 12
ROBOFLOW_TABLE = "_classes.csv"
"""Every column of zeros and ones is a class, whatever it is called."""


@dataclass(frozen=True)
class LabelColumns:
    columns: tuple[int, ...]
    is_one_hot: bool = False
    """A column for each class. Otherwise there is one column, of labels."""

    def describe(self, titles: Sequence[str]) -> str:
        if not self.is_one_hot:
            return f"column {titles[self.columns[0]]!r}"
        shown = ", ".join(titles[column] for column in self.columns[:MOST_NAMED])
        return f"the one-hot columns '{shown}{', …' * (len(self.columns) > MOST_NAMED)}'"

    def labels(self, table: PhotoList, is_chosen: bool) -> list[str]:
        """Of its rows. What the user has chosen is not second-guessed."""
        if not is_chosen:
            require_no_boxes(table.file.name, table.titles)
        if not self.is_one_hot:
            cells = [(line, row[self.columns[0]]) for line, row in table.rows]
            return single_labels(table.file.name, table.titles[self.columns[0]], cells, is_chosen)
        for line, row in table.rows:
            if odd := [column for column in self.columns if row[column].lower() not in FLAGS]:
                where = f"{table.file.name}, line {line}: {table.titles[odd[0]]} is {row[odd[0]]!r}"
                raise UserError(f"{where}, and a one-hot column holds 0 or 1. Mend it, or see --label-column.")
        # Roboflow gives its unlabelled images a column of their own.
        classes = [column for column in self.columns if column_key(table.titles[column]) != "unlabeled"]
        lit = [(line, [table.titles[c] for c in classes if row[c].lower() in ON]) for line, row in table.rows]
        return single_labels(table.file.name, "", lit, is_chosen)


def named_labels(table: PhotoList, wanted: str | None) -> LabelColumns | None:
    """Those that the user, a title or the form of a plain list points to."""
    titles = table.titles
    if wanted == UNLABELLED:
        return None
    if wanted:
        if (column := named_column(titles, wanted)) is not None:
            return LabelColumns((column,))
        columns = [named_column(titles, name.strip()) for name in wanted.split(",")]
        return (
            None if None in columns else LabelColumns(tuple(column for column in columns if column is not None), True)
        )
    if table.file.name.rpartition("/")[2] == ROBOFLOW_TABLE:
        flags = [
            c
            for c, title in enumerate(titles)
            if title and any(row[c].lower() in FLAGS - {""} for _, row in table.rows)
        ]
        return LabelColumns(tuple(flags), True) if flags else None
    if table.has_header:
        column = find_column(titles, LABEL_COLUMNS)
        return None if column is None else LabelColumns((column,))
    others = [
        column for column in range(len(titles)) if column != table.path and any(row[column] for _, row in table.rows)
    ]
    words = [column for column in others if not all(_is_number(row[column]) for _, row in table.rows)]
    return LabelColumns((others[0],)) if len(others) == 1 or (others and words == others[:1]) else None


def candidate_labels(tables: Sequence[PhotoList]) -> list[LabelColumns]:
    """By what the cells hold: values that repeat, and are no measurements. The tables have the same titles."""
    titles, rows = tables[0].titles, [row for table in tables for _, row in table.rows]
    flags, repeating = [], []
    for column, title in enumerate(titles):
        if column == tables[0].path or column_key(title) in BOOKKEEPING:
            continue
        values = {row[column].lower() for row in rows}
        if values <= FLAGS:
            flags.append(column)
        values.discard("")
        is_measured = any(re.fullmatch(r"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?", value) for value in values)
        if 2 <= len(values) <= max(2, len(rows) // 2) and not is_measured:
            repeating.append(column)
    if len(flags) < 2:
        return [LabelColumns((column,)) for column in repeating]
    one_hot, others = LabelColumns(tuple(flags), True), [column for column in repeating if column not in flags]
    # A column that only spells out the flags is no rival to them.
    patterns = [tuple(row[flag] for flag in flags) for row in rows]
    others = [column for column in others if not are_alike(patterns, [row[column] for row in rows])]
    return [one_hot, *(LabelColumns((column,)) for column in others)]


def only_candidate(table: PhotoList, candidates: list[LabelColumns]) -> LabelColumns:
    if len(candidates) > 1:
        shown = " or ".join(candidate.describe(table.titles) for candidate in candidates[:MOST_NAMED])
        raise UserError(f"In {table.file.name}, the labels may be {shown}: choose with --label-column.")
    return candidates[0]


def are_alike(first: Sequence[object], second: Sequence[object]) -> bool:
    """Whether two labellings differ only in their names."""
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+.\d]*", cell) is not None
