"""A folder or archive of photos: weighs what its tables say against what its folders say."""

import re
from collections.abc import Collection
from contextlib import suppress

from bench.data.files import Listing, StoredFile
from bench.data.readers.class_folders import are_splits, is_plain, read_class_folders
from bench.data.readers.delimited import is_delimited
from bench.data.readers.label_table import may_list_photos
from bench.data.readers.labelled_by_tables import (
    agrees_with_folders,
    holds_true_labels,
    read_labelled,
    with_inferred_labels,
    with_named_labels,
)
from bench.data.readers.masks import find_masks
from bench.data.readers.one_label import WAY_FROM_BOXES, box_annotations
from bench.data.readers.photo_finder import PhotoFinder
from bench.data.readers.photo_list import PhotoList, as_photo_list
from bench.data.samples import BY_FOLDER, Columns, Photos
from bench.data.split_names import TRAIN, UNASSIGNED
from bench.system.errors import UserError


def read_photo_folder(listing: Listing, columns: Columns, known_classes: Collection[str]) -> Photos:
    """It has no samples if nothing labels the photos."""
    masks = find_masks([file for file in listing.files if file.is_image])
    listing = Listing([file for file in listing.files if file.name not in masks], listing.empty_folders)
    by_folder = read_class_folders(listing, known_classes)
    photos = read_by_tables(listing, by_folder, columns) or _checked_folders(listing, by_folder, columns)
    photos.ignored += [f"{name} (a mask)" for name in sorted(masks)]
    return photos


def read_by_tables(listing: Listing, by_folder: Photos, columns: Columns) -> Photos | None:
    """None if the folders are to label the photos."""
    finder = PhotoFinder(lambda: listing.files, are_listed=True)
    classes = {sample.name: sample.label for sample in by_folder.samples} if _has_classes(by_folder) else {}
    try:
        tables = _photo_lists(listing, finder, columns, classes)
    except UserError:
        if columns.label != BY_FOLDER:
            raise
        return None
    if labelled := with_named_labels(tables, columns):
        photos = read_labelled(labelled, finder, columns)
    elif columns.label == BY_FOLDER:
        return None
    elif columns.label or (columns.path and not tables):
        option, name = (
            ("--label-column", columns.label) if tables or not columns.path else ("--path-column", columns.path)
        )
        known = f"{tables[0].file.name} has {', '.join(tables[0].titles[:20])}" if tables else "check the name"
        raise UserError(f"{option} {name} is no column of a table that lists these photos: {known}.")
    elif not (inferred := _inferred(tables, finder, columns, by_folder, classes)):
        return None
    else:
        photos = inferred
    # A plain list numbers its classes, where the folders name them.
    if not (labelled and labelled[0][0].has_header) and agrees_with_folders(photos, classes):
        photos.samples = [sample._replace(label=classes.get(sample.name, sample.label)) for sample in photos.samples]
        photos.layout += ", which are named after their folders"
    return _with_the_unlisted(photos, listing, by_folder if classes else Photos())


def _has_classes(by_folder: Photos) -> bool:
    classes = {sample.label for sample in by_folder.samples if sample.side <= TRAIN}
    return len(classes) > 1 and not are_splits(classes) and not all(map(is_plain, classes))


def _photo_lists(listing: Listing, finder: PhotoFinder, columns: Columns, classes: dict[str, str]) -> list[PhotoList]:
    """Not a file that describes a single photo, nor a plain list inside a class's folder."""
    stems = {_stem(file) for file in listing.files if file.is_image}
    labels, tables = set(classes.values()), []
    for file in listing.files:
        if file.is_image or not may_list_photos(file.name):
            continue
        if (
            not file.size
            and is_delimited(file.name)
            and re.search(r"label|class|metadata|annotation", _stem(file), re.I)
        ):
            raise UserError(f"{file.name} is empty: export it again, or remove it.")
        is_plain_text = not is_delimited(file.name)
        if is_plain_text and (_stem(file) in stems or not labels.isdisjoint(file.name.split("/")[:-1])):
            continue
        # A README or a notebook's output may be anything. A CSV at the top is there to be read.
        may_be_anything = file.name.lower().endswith((".txt", ".json")) or bool(classes and "/" in file.name)
        with suppress(*[UserError] * may_be_anything):
            table = as_photo_list(file, finder, columns)
            if table and holds_true_labels(table) and (table.has_header or _finds_photos(table, finder)):
                tables.append(table)
    return tables


def _stem(file: StoredFile) -> str:
    return file.name.rpartition("/")[2].rpartition(".")[0]


def _finds_photos(table: PhotoList, finder: PhotoFinder) -> bool:
    return any(finder.find(row[table.path], table.file).files for _, row in table.rows)


def _inferred(
    tables: list[PhotoList], finder: PhotoFinder, columns: Columns, by_folder: Photos, classes: dict[str, str]
) -> Photos | None:
    """Where no title says which column holds the labels, class folders outrank a guess."""
    tables = [table for table in tables if _finds_photos(table, finder)]
    if not classes or not tables:
        labelled = with_inferred_labels(tables)
        return read_labelled(labelled, finder, columns) if labelled else None
    name = tables[0].file.name
    first = next(sample for sample in by_folder.samples if sample.side <= TRAIN)
    above = (
        first.name.split("/")[: first.name.split("/").index(first.label)] if f"/{first.label}/" in first.name else []
    )
    # Folders under `images/` are as often batches as classes.
    if first.side == UNASSIGNED and above and is_plain(above[-1]) and not name.startswith("/".join(above)):
        with suppress(UserError):
            labelled = with_inferred_labels(tables)
            if not labelled or agrees_with_folders(read_labelled(labelled, finder, columns), classes):
                by_folder.layout += f"; {name} lists the photos too, with {'the same' if labelled else 'no'} labels"
                return None
        raise UserError(
            f"Both {name} and the folders in {'/'.join(above)}/ may give the classes: choose with --label-column, as "
            f"one of {', '.join(tables[0].titles[:20])}, or as {BY_FOLDER}."
        )
    by_folder.layout += f"; {name} lists the photos too, and --label-column would take the labels from there"
    return None


def _with_the_unlisted(photos: Photos, listing: Listing, by_folder: Photos) -> Photos:
    """A split that has no table may have class folders."""
    sides, used = {sample.side for sample in photos.samples}, {file.name for file in photos.files}
    listed = len(photos.files)
    for file, sample in zip(by_folder.files, by_folder.samples, strict=True):
        if UNASSIGNED not in sides and sample.side not in {*sides, UNASSIGNED} and file.name not in used:
            photos.add(file, sample)
    photos.layout += ", and a folder for each class in the other splits" * (len(photos.files) > listed)
    used = {file.name for file in photos.files}
    photos.ignored += [
        f"{file.name} (not in the table)" for file in listing.files if file.is_image and file.name not in used
    ]
    return photos


def _checked_folders(listing: Listing, photos: Photos, columns: Columns) -> Photos:
    classes = sorted({sample.label for sample in photos.samples})
    # YOLO's `labels/` mirrors the folders of the photos, which are then no classes whatever they are called.
    files = [file for file in listing.files if not file.is_image]
    suspects = [file for file in files if "/labels/" in f"/{file.name}".lower()] if _has_classes(photos) else files
    if columns.label != BY_FOLDER and (boxes := box_annotations(suspects)):
        raise UserError(
            f"This is a detection set: {boxes[0].name} holds boxes in {boxes[1]}'s format, not one label an image. "
            f"To go on, {WAY_FROM_BOXES}."
        )
    if are_splits(classes) and columns.label != BY_FOLDER:
        raise UserError(
            f"The folders {', '.join(classes[:5])} are splits, and nothing labels the photos in them: add a folder "
            "for each class inside each, or a CSV of path,label."
        )
    tables = [file.name for file in files if is_delimited(file.name)]
    if tables and len(classes) == 1 and is_plain(classes[0]):
        raise UserError(
            f"The photos in {classes[0]}/ have no classes, and {tables[0]} gives none: it needs a column of their "
            "names and one of labels. Name those with --path-column and --label-column."
        )
    if photos.fault:
        raise photos.fault
    return photos
