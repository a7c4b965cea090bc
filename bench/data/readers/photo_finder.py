"""From a table's cell to the photo that it means, wherever the table was written."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from bench.data.files import IMAGE_SUFFIXES, StoredFile, stored_file
from bench.data.split_names import UNASSIGNED, side_named_by, side_of_file

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
"""Label Studio puts it before each uploaded file's name, in which it also turns spaces into underscores."""


class Match(NamedTuple):
    files: list[StoredFile]
    """None, the one, or those that it could equally be."""
    unmatched: int = 0
    """How many folders at the cell's start are not the photo's."""


class PhotoFinder:
    """Those that lie with the tables. They are listed only when a path does not lead straight to a file."""

    def __init__(self, files: Callable[[], list[StoredFile]], are_listed: bool) -> None:
        self._files, self._are_listed = files, are_listed

    @cached_property
    def _by_name(self) -> dict[str, StoredFile]:
        return {file.name: file for file in self._files() if file.is_image}

    @cached_property
    def _by_ending(self) -> dict[str, list[StoredFile]]:
        """Lists often leave out the photos' folder or their extension."""
        endings = defaultdict(list)
        for file in self._by_name.values():
            parts = _loose(file.name).split("/")
            for start in range(len(parts)):
                ending = "/".join(parts[start:])
                endings[ending].append(file)
                endings[ending.rpartition(".")[0]].append(file)
        return endings

    @cached_property
    def _by_uploaded_name(self) -> dict[str, list[StoredFile]]:
        names = defaultdict(list)
        for file in self._by_name.values():
            names[_uploaded(posixpath.basename(_loose(file.name)))].append(file)
        return names

    def find(self, cell: str, table: StoredFile) -> Match:
        path = _as_path(cell)
        name = posixpath.normpath(posixpath.join(posixpath.dirname(table.name), path))
        if self._are_listed and name in self._by_name:
            return Match([self._by_name[name]])
        has_extension = path.lower().endswith(IMAGE_SUFFIXES)
        if table.is_on_disk and (has_extension or not self._are_listed):
            location = Path(table.path).parent / path
            if (direct := stored_file(location, name)).size and (has_extension or location.is_file()):
                return Match([direct])
        parts = _loose(posixpath.normpath(path)).lstrip("/").split("/")
        endings = [_loose(name), *("/".join(parts[start:]) for start in range(len(parts)))]
        for unmatched, ending in enumerate(endings, -1):
            if files := self._by_ending.get(ending):
                return Match(_nearest(files, table), max(0, unmatched))
        return Match(_nearest(self._by_uploaded_name.get(_uploaded(parts[-1]), []), table), len(parts))


def _as_path(cell: str) -> str:
    path = cell.replace("\\", "/")
    if "://" in path or path.startswith("/data/"):
        # Label Studio's local storage names the file in its query.
        return unquote(path.partition("?d=")[2] or path.partition("?")[0])
    # pandas writes whole numbers so, once a column has had a gap.
    return path.removesuffix(".0") if path.removesuffix(".0").isdecimal() else path


def _nearest(files: list[StoredFile], table: StoredFile) -> list[StoredFile]:
    """Numbering often starts again in each split: the table's own folder decides, and then the side that it names."""
    if len(files) < 2:
        return files
    folder, side = table.name[: table.name.rfind("/") + 1], side_of_file(table.name)
    files = [file for file in files if file.name.startswith(folder)] or files
    on_side = [file for file in files if side != UNASSIGNED and side in map(side_named_by, file.name.split("/")[:-1])]
    return on_side or files


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _uploaded(name: str) -> str:
    return re.sub(r"[^\w.-]", "", _UPLOAD_PREFIX.sub("", name).replace(" ", "_"))
