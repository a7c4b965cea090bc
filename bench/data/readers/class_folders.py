"""A folder of photos for each class, with or without `train/`, `val/` and `test/` above."""

from collections.abc import Collection, Iterable

from bench.data.files import Listing
from bench.data.samples import Photos, Sample, class_name
from bench.data.split_names import PLAIN_FOLDER_WORDS, SIDE_WORDS, TRAIN, UNASSIGNED, side_named_by, side_of_folder
from bench.system.errors import UserError

Folder = tuple[str, ...]


def read_class_folders(listing: Listing, known_classes: Collection[str] = ()) -> Photos:
    """`known_classes` are those of the training data, when this is separate test data."""
    images = [(file.name.rpartition("/")[0], file) for file in listing.files if file.is_image]
    folders = {name: _parts(name) for name in {name for name, _ in images}}
    places = _place_folders(set(folders.values()), known_classes)
    photos = Photos(layout="a folder for each class")
    for name, file in images:
        if place := places.get(folders[name]):
            side, depth = place
            label, *inner = folders[name][depth:]
            photos.add(file, Sample(file.name, label, side, "", inner[0] if inner else ""))
        else:
            photos.ignored.append(f"{file.name} (in no class folder)")
    parents = {folder[:depth] for folder, (side, depth) in places.items() if side <= TRAIN}
    classes = {folder[: depth + 1] for folder, (_, depth) in places.items()}
    for name in listing.empty_folders:
        if _parts(name)[:-1] in parents and not known_classes and side_named_by(_parts(name)[-1]) == UNASSIGNED:
            photos.fault = UserError(f"The class folder {name} is empty: add photos to it, or remove it.")
    others = {_parts(file.name.rpartition("/")[0]) for file in listing.files if not file.is_image}
    photos.ignored += [
        f"{'/'.join(folder)}/ (no image in a known format)"
        for folder in sorted(others - classes - set(folders.values()))
        if folder and folder[:-1] in parents
    ]
    return _with_sides_inside_classes(photos)


def is_plain(folder: str) -> bool:
    """Whether its name tells what it holds or its side, and no class."""
    return folder.lower() in PLAIN_FOLDER_WORDS or side_of_folder(folder) != UNASSIGNED


def are_splits(classes: Collection[str]) -> bool:
    """`bus`, `train` and `tram` are classes. `train` beside `test` is none."""
    strict, loose = ({side_of(name) for name in classes} for side_of in (side_of_folder, side_named_by))
    return len(strict - {UNASSIGNED}) > 1 or (len(loose) > 1 and UNASSIGNED not in loose)


def _parts(folder: str) -> Folder:
    return tuple(class_name(part) for part in folder.split("/") if part)


def _names_at(folders: Iterable[Folder], depth: int) -> set[str]:
    return {folder[depth] for folder in folders if len(folder) > depth}


def _unwrap(folders: Collection[Folder], depth: int, known_classes: Collection[str]) -> int:
    """The first depth at which there is more than one folder that only wraps the others."""
    while len(names := _names_at(folders, depth)) == 1 and _names_at(folders, depth + 1):
        if names.pop() in known_classes:
            break
        depth += 1
    return depth


def _place_folders(folders: set[Folder], known_classes: Collection[str]) -> dict[Folder, tuple[int, int]]:
    """For each folder that belongs to a class: its side, and the depth of the class's name."""
    depth = _unwrap(folders, 0, known_classes)
    branches: dict[str, list[Folder]] = {}
    for folder in sorted(folders):
        if len(folder) > depth:
            branches.setdefault(folder[depth], []).append(folder)
    # A class can be called "train" or "test tube". A split holds class folders, and comes with another split.
    named = {name: side for name in branches if (side := side_named_by(name)) != UNASSIGNED}
    inner = {name: _names_at(branches[name], depth + 1) for name in named}
    has_splits = len(set(named.values())) > 1 and any(inner[name] for name in named if named[name] == TRAIN)
    if not has_splits:
        named = {name: side for name, side in named.items() if inner[name] and inner[name] <= set(branches) - {name}}

    places = {}
    classes = set(known_classes) if has_splits else {*known_classes, *branches} - set(named)
    for name in sorted(branches, key=lambda name: named.get(name, UNASSIGNED)):
        if has_splits and name not in named:
            continue
        class_depth = _unwrap(branches[name], depth + 1, classes) if name in named else depth
        found = _names_at(branches[name], class_depth)
        # `test/images/` holds photos without labels.
        if named.get(name, TRAIN) > TRAIN and not found & classes and all(map(is_plain, found)):
            continue
        classes |= found
        for folder in branches[name]:
            if len(folder) > class_depth:
                places[folder] = named.get(name, UNASSIGNED), class_depth
    return places


def _with_sides_inside_classes(photos: Photos) -> Photos:
    """Respect `cats/train/` and `cats/test/` too."""
    if all(sample.side == UNASSIGNED and sample.subfolder.lower() in SIDE_WORDS for sample in photos.samples):
        photos.samples = [
            sample._replace(side=SIDE_WORDS[sample.subfolder.lower()], subfolder="") for sample in photos.samples
        ]
    return photos
