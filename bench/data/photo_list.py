"""A table of `path,label` beside the photos, with optional `split` and `group` columns."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from bench.data.files import IMAGE_SUFFIXES, StoredFile, stored_file
from bench.data.samples import Photos, Sample, class_name
from bench.data.sides import side_named_by
from bench.data.tables import GROUP_COLUMNS, LABEL_COLUMNS, SPLIT_COLUMNS, DelimitedText, find_column, parse_side
from bench.errors import UserError

PATH_COLUMNS = ("path", "filepath", "imagepath", "file", "filename", "image", "imagefile", "imagename", "img", "photo")
ID_COLUMNS = ("imageid", "id", "name")
MOST_COLUMNS_WITH_ID = 12
"""A wider table with `id` and `label` holds pixels."""


def find_header(text: DelimitedText) -> tuple[int, list[str]] | None:
    """The line after which the photos are listed and the columns' titles, or None if this is no list of photos."""
    for line, cells in text.head():
        paths = PATH_COLUMNS + ID_COLUMNS if len(cells) <= MOST_COLUMNS_WITH_ID else PATH_COLUMNS
        if find_column(cells, paths) is not None and find_column(cells, LABEL_COLUMNS) is not None:
            return line, cells
        if sum(map(bool, cells)) == 2 and cells[0].lower().endswith(IMAGE_SUFFIXES):
            return line - 1, ["path", "label"]
    return None


def read_photo_list(table: StoredFile, text: DelimitedText, neighbours: Callable[[], list[StoredFile]]) -> Photos:
    """`neighbours` lists the table's folder or zip. It is called only if a path does not lead to a file."""
    found = find_header(text)
    assert found is not None
    header_line, header = found
    wanted = (PATH_COLUMNS + ID_COLUMNS, LABEL_COLUMNS, SPLIT_COLUMNS, GROUP_COLUMNS)
    columns = [find_column(header, titles) for titles in wanted]
    finder = _Finder(table, neighbours)
    default_side = side_named_by(posixpath.basename(table.name))
    photos = Photos()
    for line, cells in text.rows():
        if line <= header_line or cells == header:
            continue
        where = f"{table.name}, line {line}"
        if any(cells[len(header) :]):
            raise UserError(f"{where} has more cells than there are columns: put quotes around a cell with a comma.")
        path, label, split, group = (
            cells[column] if column is not None and column < len(cells) else "" for column in columns
        )
        if not path:
            photos.ignored.append(f"{where} (no path)")
            continue
        file = finder.find(path.replace("\\", "/"), where)
        subfolder = posixpath.basename(posixpath.dirname(file.name))
        photos.files.append(file)
        photos.samples.append(
            Sample(file.name, class_name(label), parse_side(split, where, default_side), group, subfolder)
        )
    if not any(file.size for file in photos.files):
        example = f", such as {photos.files[0].name}," if photos.files else ""
        raise UserError(f"No photo listed in {table.name}{example} was found: give paths from the table's folder.")
    return photos


class _Finder:
    def __init__(self, table: StoredFile, neighbours: Callable[[], list[StoredFile]]) -> None:
        self._table = table
        self._folder = Path(table.path).parent
        self._neighbours = neighbours

    @cached_property
    def _by_ending(self) -> dict[str, list[StoredFile]]:
        """Lists often leave out the photos' folder or their extension."""
        endings = defaultdict(list)
        for file in self._neighbours():
            if file.is_image:
                parts = _loose(file.name).split("/")
                for start in range(len(parts)):
                    ending = "/".join(parts[start:])
                    endings[ending].append(file)
                    endings[ending.rpartition(".")[0]].append(file)
        return endings

    def find(self, path: str, where: str) -> StoredFile:
        name = posixpath.normpath(posixpath.join(posixpath.dirname(self._table.name), path))
        missing = StoredFile(name, "", 0, 0)
        if self._table.member is None and (direct := stored_file(self._folder / path, name)).stamp:
            return direct
        matches = self._by_ending.get(_loose(name)) or self._by_ending.get(_loose(posixpath.normpath(path)), [missing])
        matches = [file for file in matches if file.name == name] or matches
        if len(matches) > 1:
            raise UserError(f"{where}: {path} may be {matches[0].name} or {matches[1].name}. Write the whole path.")
        return matches[0]


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
