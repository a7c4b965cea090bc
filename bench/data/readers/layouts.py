"""Tells which kind of data a path holds, and hands it to that kind's reader."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bench.data.files import StoredFile, stored_file
from bench.data.listing import is_container, list_files
from bench.data.readers.delimited import DelimitedText, is_delimited
from bench.data.readers.idx import is_idx_images, labels_name, read_idx
from bench.data.readers.label_table import may_list_photos
from bench.data.readers.labelled_by_tables import read_labelled, with_inferred_labels, with_named_labels
from bench.data.readers.masks import find_masks
from bench.data.readers.photo_finder import PhotoFinder
from bench.data.readers.photo_folder import read_photo_folder
from bench.data.readers.photo_list import as_photo_list
from bench.data.readers.pixel_csv import NotPixels, read_pixel_csv
from bench.data.samples import INFERRED, Columns, Photos, PixelTable
from bench.system.errors import UserError

KINDS = (
    "a folder or archive with a folder of photos for each class, a table of photos and labels, Parquet files, "
    "a pixel CSV, or IDX files"
)


@dataclass(frozen=True)
class TableFiles:
    """Files of pixels. They are slow to parse, so they stay unread until the cache turns out not to have them."""

    pairs: list[tuple[StoredFile, StoredFile | None]]
    """Each with its file of labels, if it has one."""
    label_column: str | None

    def read(self) -> tuple[list[PixelTable], list[str]]:
        """The tables, and the files that turned out to hold something else."""
        tables, others = [], {}
        for file, labels in self.pairs:
            try:
                tables.append(
                    read_idx(file, labels)
                    if is_idx_images(file.name)
                    else read_pixel_csv(DelimitedText(file), self.label_column)
                )
            except NotPixels as error:
                others[f"{file.name} (no pixels)"] = error
        if not tables:
            raise next(iter(others.values()))
        return tables, list(others)


def read_layout(path: Path, columns: Columns = INFERRED, known_classes: Collection[str] = ()) -> Photos | TableFiles:
    """`known_classes` are those of the training data, when this is separate test data."""
    require_path(path)
    if not is_container(path):
        return read_single_file(path, columns)
    listing = list_files(path)
    if embedded := read_embedded(listing.files, columns):
        return embedded
    has_photos = any(file.is_image for file in listing.files)
    if has_photos and (photos := read_photo_folder(listing, columns, known_classes)).samples:
        return photos
    if tables := find_tables(listing.files, columns):
        return tables
    if not has_photos:
        raise UserError(f"{path} holds no images: pass {KINDS}.")
    raise UserError(
        f"The photos in {path} have no classes: put them in a folder for each, or list path,label in a CSV."
    )


def require_path(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path} does not exist: check the path.")


def is_table(name: str) -> bool:
    return may_list_photos(name) or is_idx_images(name)


def read_single_file(path: Path, columns: Columns) -> Photos | TableFiles:
    file = stored_file(path.absolute(), path.name)
    if is_idx_images(path.name):
        names = (labels_name(path.name) + suffix for suffix in ("", ".gz"))
        labels = [stored_file(path.with_name(name), name) for name in names if path.with_name(name).exists()]
        return TableFiles([(file, labels[0] if labels else None)], None)
    if may_list_photos(path.name) and (
        photos := read_embedded([file], columns) or _read_list(file, path.parent, columns)
    ):
        return photos
    if not is_delimited(path.name):
        raise UserError(f"{path} is not a kind of data that can be read: pass {KINDS}.")
    return TableFiles([(file, None)], columns.label)


def read_embedded(files: list[StoredFile], columns: Columns) -> Photos | None:
    if not (tables := [file for file in files if file.name.lower().endswith(".parquet")]):
        return None
    from bench.data.readers.parquet import read_parquet

    return read_parquet(tables, columns)


def find_tables(files: list[StoredFile], columns: Columns) -> TableFiles | None:
    # A table that was unpacked beside its `.gz` counts once.
    by_name = {file.name.removesuffix(".gz"): file for file in reversed(files)}
    pairs = [
        (file, by_name.get(labels_name(name)) if is_idx_images(name) else None)
        for name, file in sorted(by_name.items())
        if is_delimited(name) or is_idx_images(name)
    ]
    return TableFiles(pairs, columns.label) if pairs else None


def _read_list(file: StoredFile, folder: Path, columns: Columns) -> Photos | None:
    """Its samples have no labels if no column holds any."""

    def neighbours() -> list[StoredFile]:
        # The table may lie in a home folder, not all of which can be read.
        with suppress(UserError):
            images = [file for file in list_files(folder).files if file.is_image]
            masks = find_masks(images)
            return [file for file in images if file.name not in masks]
        return []

    finder = PhotoFinder(neighbours, are_listed=False)
    if not (table := as_photo_list(file, finder, columns)):
        if columns.path:
            raise UserError(f"--path-column {columns.path} is no column of {file.name}: check the name.")
        return None
    labelled = with_named_labels([table], columns) or (with_inferred_labels([table]) if columns.label is None else [])
    if columns.label and not labelled:
        raise UserError(
            f"--label-column {columns.label} is no column of {file.name}: it has {', '.join(table.titles[:20])}."
        )
    return read_labelled(labelled, finder, columns) if labelled else table.photos([""] * len(table.rows), finder)
