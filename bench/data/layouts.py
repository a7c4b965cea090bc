"""Tells which kind of data a path holds, and hands it to that kind's reader."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from bench.data.class_folders import read_class_folders
from bench.data.files import Listing, StoredFile, is_container, list_files, stored_file
from bench.data.idx import is_idx_images, labels_name, read_idx
from bench.data.photo_list import find_header, read_photo_list
from bench.data.pixel_csv import NotPixels, read_pixel_csv
from bench.data.samples import Photos, PixelTable
from bench.data.sides import UNASSIGNED, side_named_by
from bench.data.tables import DelimitedText, find_column, is_delimited
from bench.errors import UserError

KINDS = "a folder or zip with a folder of photos for each class, a CSV of path and label, a pixel CSV, or IDX files"


@dataclass(frozen=True)
class TableFiles:
    """Files of pixels. They are slow to parse, so they stay unread until the cache turns out not to have them."""

    pairs: list[tuple[StoredFile, StoredFile | None]]
    """Each with its file of labels, if it has one."""

    def read(self) -> tuple[list[PixelTable], list[str]]:
        """The tables, and the files that turned out to hold something else."""
        tables, others = [], {}
        for file, labels in self.pairs:
            try:
                tables.append(
                    read_idx(file, labels) if is_idx_images(file.name) else read_pixel_csv(DelimitedText(file))
                )
            except NotPixels as error:
                others[f"{file.name} (no pixels)"] = error
        if not tables:
            raise next(iter(others.values()))
        return tables, list(others)


def read_layout(path: Path, known_classes: Collection[str] = ()) -> Photos | TableFiles:
    require_path(path)
    if not is_container(path):
        return read_single_file(path)
    listing = list_files(path)
    if not any(file.is_image for file in listing.files):
        if tables := find_tables(listing.files):
            return tables
        raise UserError(f"{path} holds no images: pass {KINDS}.")
    photos = read_photo_lists(listing) or read_class_folders(listing, known_classes)
    if photos.samples:
        return photos
    if tables := find_tables(listing.files):
        return tables
    raise UserError(
        f"The photos in {path} have no classes: put them in a folder for each, or list path,label in a CSV."
    )


def require_path(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path} does not exist: check the path.")


def is_table(name: str) -> bool:
    return is_delimited(name) or is_idx_images(name)


def read_single_file(path: Path) -> Photos | TableFiles:
    file = stored_file(path.absolute(), path.name)
    if is_idx_images(path.name):
        names = (labels_name(path.name) + suffix for suffix in ("", ".gz"))
        labels = [stored_file(path.with_name(name), name) for name in names if path.with_name(name).exists()]
        return TableFiles([(file, labels[0] if labels else None)])
    if not is_delimited(path.name):
        raise UserError(f"{path} is not a kind of data that can be read: pass {KINDS}.")
    if _as_photo_list(file):
        return read_photo_list(file, DelimitedText(file), lambda: list_files(path.parent).files)
    return TableFiles([(file, None)])


def find_tables(files: list[StoredFile]) -> TableFiles | None:
    # A table that was unpacked beside its `.gz` counts once.
    by_name = {file.name.removesuffix(".gz"): file for file in reversed(files)}
    pairs = [
        (file, by_name.get(labels_name(name)) if is_idx_images(name) else None)
        for name, file in sorted(by_name.items())
        if is_table(name)
    ]
    return TableFiles(pairs) if pairs else None


def _as_photo_list(file: StoredFile) -> list[str] | None:
    """The titles of the table's columns, if it lists photos."""
    found = find_header(DelimitedText(file, only_head=True))
    return found[1] if found else None


def read_photo_lists(listing: Listing) -> Photos | None:
    """The photos as labelled by the topmost tables that list them, if there are any."""
    tables = [file for file in listing.files if is_delimited(file.name)]
    top = min((file.name.count("/") for file in tables), default=0)
    lists = []
    for table in tables:
        folder = table.name[: table.name.rfind("/") + 1]
        above_photos = table.name.count("/") == top and all(
            file.name.startswith(folder) for file in listing.files if file.is_image
        )
        header = _as_photo_list(table) if above_photos else None
        # Neither what `predict` wrote nor a competition's blank form holds true labels.
        if header and find_column(header, ["confidence"]) is None and "submission" not in table.name.lower():
            lists.append(table)
    if len(lists) > 1 and any(side_named_by(table.name.rpartition("/")[2]) == UNASSIGNED for table in lists):
        raise UserError(f"Both {lists[0].name} and {lists[1].name} list photos: pass the one to use as the data.")
    photos = Photos()
    for table in lists:
        listed = read_photo_list(table, DelimitedText(table), lambda: listing.files)
        photos.samples += listed.samples
        photos.files += listed.files
        photos.ignored += listed.ignored
    used = {file.name for file in photos.files}
    photos.ignored += [
        f"{file.name} (not in {lists[0].name})"
        for file in listing.files
        if lists and file.is_image and file.name not in used
    ]
    return photos if lists else None
