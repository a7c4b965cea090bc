"""The photos of a folder or archive as its tables label them: one table for all, or one for each split."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

from bench.data.files import StoredFile
from bench.data.readers.delimited import find_column
from bench.data.readers.label_columns import LabelColumns, are_alike, candidate_labels, named_labels, only_candidate
from bench.data.readers.one_label import require_no_boxes, require_one_label_a_photo
from bench.data.readers.photo_finder import PhotoFinder
from bench.data.readers.photo_list import PhotoList
from bench.data.samples import Columns, Photos
from bench.data.split_names import UNASSIGNED, side_of_file, side_of_folder
from bench.system.errors import UserError

Labelled = list[tuple[PhotoList, LabelColumns]]
MOST_NAMED = 3


def holds_true_labels(table: PhotoList) -> bool:
    """Neither what `predict` wrote nor a competition's blank form does."""
    return find_column(table.titles, ["confidence"]) is None and "submission" not in table.file.name.lower()


def with_named_labels(tables: Sequence[PhotoList], columns: Columns) -> Labelled:
    return [(table, labels) for table in tables if (labels := named_labels(table, columns.label))]


def with_inferred_labels(tables: Sequence[PhotoList]) -> Labelled:
    """Tables with the same titles are judged together, since a small split may show only one class."""
    alike = defaultdict(list)
    for table in tables:
        alike[tuple(table.titles)].append(table)
    found: Labelled = []
    for same in sorted(alike.values(), key=lambda same: -sum(len(table.rows) for table in same)):
        require_no_boxes(same[0].file.name, same[0].titles)
        candidates = candidate_labels(same)
        if found:
            # A competition's test table has the measurements of the training table, and no labels.
            titles = {found[0][0].titles[column] for column in found[0][1].columns}
            candidates = [one for one in candidates if titles & {same[0].titles[column] for column in one.columns}]
        found += [(table, only_candidate(table, candidates)) for table in same if candidates]
    return found


def read_labelled(labelled: Labelled, finder: PhotoFinder, columns: Columns) -> Photos:
    read = [
        (table, labels, table.photos(labels.labels(table, bool(columns.label)), finder)) for table, labels in labelled
    ]
    # Beside train.txt and val.txt there is often a list of both.
    sided = [entry for entry in read if side_of_file(entry[0].file.name) != UNASSIGNED]
    if len({side_of_file(table.file.name) for table, _, _ in sided}) > 1:
        covered = {file.name for _, _, part in sided for file in part.files}
        read = [entry for entry in read if entry in sided or covered.isdisjoint(file.name for file in entry[2].files)]
    _require_no_rivals([(table.file, {file.name for file in part.files}) for table, _, part in read])

    photos = Photos()
    for table, _, part in read:
        require_one_label_a_photo(part.samples, table.file.name)
        photos.samples += part.samples
        photos.files += part.files
        photos.ignored += part.ignored
    table, labels, _ = read[0]
    names = ", ".join(table.file.name for table, _, _ in read[:MOST_NAMED]) + ", …" * (len(read) > MOST_NAMED)
    photos.layout = (
        f"photos listed in {names}, with their names in column {table.titles[table.path]!r} and their labels in "
        f"{labels.describe(table.titles)}"
    )
    return _with_sides_of_folders(photos)


def agrees_with_folders(photos: Photos, by_folder: dict[str, str]) -> bool:
    pairs = [(sample.label, by_folder[sample.name]) for sample in photos.samples if sample.name in by_folder]
    return bool(pairs) and are_alike(*zip(*pairs, strict=True))


def _require_no_rivals(tables: list[tuple[StoredFile, set[str]]]) -> None:
    """A photo in the tables of two sides is a leak, which the audit deals with."""
    if len(set().union(*(names for _, names in tables))) == sum(len(names) for _, names in tables):
        return
    for (first, names), (second, others) in combinations(tables, 2):
        sides = {side_of_file(first.name), side_of_file(second.name)}
        if (len(sides) == 1 or UNASSIGNED in sides) and not names.isdisjoint(others):
            raise UserError(f"Both {first.name} and {second.name} list photos: pass the one to use as the data.")


def _with_sides_of_folders(photos: Photos) -> Photos:
    """One table for photos that all lie under `train/` and `test/` keeps that split."""
    if any(sample.side != UNASSIGNED for sample in photos.samples):
        return photos
    folders = {sample.name.rpartition("/")[0] for sample in photos.samples}
    sides = {folder: max(map(side_of_folder, folder.split("/"))) for folder in folders}
    if UNASSIGNED not in sides.values():
        photos.samples = [sample._replace(side=sides[sample.name.rpartition("/")[0]]) for sample in photos.samples]
    return photos
