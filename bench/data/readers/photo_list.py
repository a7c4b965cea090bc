"""A table that lists photos: its header, the column that names them, and the samples that its rows stand for."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from bench.data.files import IMAGE_SUFFIXES, StoredFile
from bench.data.readers.delimited import (
    GROUP_COLUMNS,
    HEAD_ROWS,
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    Row,
    column_key,
    find_column,
    named_column,
    parse_side,
)
from bench.data.readers.label_table import read_rows_of
from bench.data.readers.photo_finder import PhotoFinder
from bench.data.samples import Columns, Photos, Sample, class_name
from bench.data.split_names import side_of_file
from bench.system.errors import UserError

PATH_COLUMNS = ("path", "filepath", "imagepath", "file", "filename", "image", "imagefile", "imagename", "img", "photo")
ID_COLUMNS = ("imageid", "id", "name")
MOST_COLUMNS_WITH_ID = 12
"""A wider table with `id` and `label`, and no photos of those ids, holds pixels."""


@dataclass(frozen=True)
class PhotoList:
    file: StoredFile
    titles: list[str]
    """Numbers from 1, if it has no header."""
    has_header: bool
    first_line: int
    path: int

    @cached_property
    def rows(self) -> list[Row]:
        """Each as wide as the titles."""
        rows, width = [], len(self.titles)
        for line, cells in read_rows_of(self.file).rows:
            if line >= self.first_line and cells != self.titles:
                if any(cells[width:]):
                    raise UserError(
                        f"{self.file.name}, line {line} has more cells than there are columns: put quotes around a "
                        "cell with a comma."
                    )
                rows.append((line, cells[:width] + [""] * (width - len(cells))))
        return rows

    def photos(self, labels: list[str], finder: PhotoFinder) -> Photos:
        """`labels` are those of the rows."""
        photos, side = Photos(), side_of_file(self.file.name)
        split, group = (find_column(self.titles, titles) for titles in (SPLIT_COLUMNS, GROUP_COLUMNS))
        for (line, cells), label, file in zip(self.rows, labels, self._files(finder), strict=True):
            where = f"{self.file.name}, line {line}"
            if file is None:
                photos.ignored.append(f"{where} (no path)")
                continue
            own = side if split is None else parse_side(cells[split], where, side)
            subfolder = posixpath.basename(posixpath.dirname(file.name))
            photos.add(
                file, Sample(file.name, class_name(label), own, "" if group is None else cells[group], subfolder)
            )
        if not any(file.size for file in photos.files):
            example = f", such as {photos.files[0].name}," if photos.files else ""
            raise UserError(
                f"No photo listed in {self.file.name}{example} was found: pass a folder that holds the table and "
                "the photos."
            )
        return photos

    def _files(self, finder: PhotoFinder) -> list[StoredFile | None]:
        """One that is not found fails when it is read."""
        found, claims = {}, defaultdict(list)
        for line, cells in self.rows:
            if (cell := cells[self.path]) and cell not in found:
                match = finder.find(cell, self.file)
                if len(match.files) > 1 and not match.unmatched:
                    names = " or ".join(file.name for file in match.files[:2])
                    raise UserError(f"{self.file.name}, line {line}: {cell} may be {names}. Write the whole path.")
                found[cell] = StoredFile(posixpath.join(posixpath.dirname(self.file.name), cell), "", 0, 0)
                if len(match.files) == 1:
                    claims[match.files[0]].append((match.unmatched, cell))
        for file, cells_by_fit in claims.items():
            # When `lot1/0.jpg` is here and `lot2/0.jpg` is not, the photo is not the second row's too.
            best = min(cells_by_fit)[0]
            fitting = [cell for unmatched, cell in cells_by_fit if unmatched == best]
            if not best or len(fitting) == 1:
                found |= dict.fromkeys(fitting, file)
        return [found.get(cells[self.path]) for _, cells in self.rows]


def as_photo_list(file: StoredFile, finder: PhotoFinder, columns: Columns) -> PhotoList | None:
    """None if it lists no photos. Only its first rows are read."""
    head = read_rows_of(file, only_head=True)
    rows = head.rows[:HEAD_ROWS]
    start = 1 if head.has_header else _first_data_row(rows, file, finder, columns)
    if start and start == len(rows) and find_column(rows[-1][1], LABEL_COLUMNS) is not None:
        raise UserError(f"{file.name} has a header and no rows: export it again, or remove it.")
    if start is None or not rows[start:]:
        return None
    above = [
        (line, cells) for line, cells in rows[:start] if 2 * sum(map(bool, cells)) > sum(map(bool, rows[start][1]))
    ]
    numbers = [str(column + 1) for column in range(max(len(cells) for _, cells in rows[start:]))]
    line, titles = above[-1] if above else (rows[start][0] - 1, numbers)
    path = _path_column(file, titles, [cells for _, cells in rows[start:]], finder, columns)
    return None if path is None else PhotoList(file, titles, bool(above), line + 1, path)


def _has_extension(cell: str) -> bool:
    return cell.lower().partition("?d=")[2].endswith(IMAGE_SUFFIXES) or cell.lower().partition("?")[0].endswith(
        IMAGE_SUFFIXES
    )


def _first_data_row(rows: list[Row], file: StoredFile, finder: PhotoFinder, columns: Columns) -> int | None:
    """The one under known titles, or else the first that names a photo."""
    known = {*PATH_COLUMNS, *ID_COLUMNS, *(column_key(title) for title in columns if title and not title.isdecimal())}
    for index, (_, cells) in enumerate(rows):
        if any(map(_has_extension, cells)):
            return index
        is_title = sum(map(bool, cells)) < 2 and any(len(later) > 1 for _, later in rows[index + 1 :])
        if not is_title and known & set(map(column_key, cells)):
            return index + 1
    if _are_distinct([cells[0] for _, cells in rows]):
        return next((index for index, (_, cells) in enumerate(rows) if finder.find(cells[0], file).files), None)
    return None


def _are_distinct(cells: list[str]) -> bool:
    """As ids are, and the labels of a pixel table are not."""
    return len(set(cells)) > 0.8 * len(cells)


def _path_column(
    file: StoredFile, titles: list[str], rows: list[list[str]], finder: PhotoFinder, columns: Columns
) -> int | None:
    if columns.path:
        return named_column(titles, columns.path)
    keys = list(map(column_key, titles))
    titled = [keys.index(key) for key in PATH_COLUMNS if key in keys]
    ids = [keys.index(key) for key in ID_COLUMNS if key in keys]
    cells = [[row[column] for row in rows if column < len(row) and row[column]] for column in range(len(titles))]

    def names_photos(column: int) -> bool:
        return 2 * sum(bool(finder.find(cell, file).files) for cell in cells[column]) > len(cells[column])

    with_extension = [column for column, own in enumerate(cells) if any(map(_has_extension, own))]
    if known := [column for column in titled if column in with_extension]:
        return next(filter(names_photos, known), known[0])
    found = list(filter(names_photos, with_extension))
    if len(found) > 1:
        candidates = " or ".join(repr(titles[column]) for column in found)
        raise UserError(f"In {file.name}, {candidates} may name the photos: choose with --path-column.")
    # An untitled first column is pandas' row number, which would match photos that are numbered too.
    first = next((column for column, key in enumerate(keys) if key not in ("", "unnamed0", "index")), 0)
    plain = [column for column in [*titled, *ids, first] if column in titled or _are_distinct(cells[column])]
    if found := found or list(filter(names_photos, plain)):
        return found[0]
    # Its photos are missing, which is for the caller to say.
    has_labels = find_column(titles, LABEL_COLUMNS) is not None
    missing = with_extension + (titled + ids * (len(titles) <= MOST_COLUMNS_WITH_ID)) * has_labels
    return missing[0] if missing else None
