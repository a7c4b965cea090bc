"""Stratified, seeded splits, samples and folds that keep each group of images on one side."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bench.data.catalogue import Catalogue
from bench.data.split_names import TEST, TRAIN, UNASSIGNED, VALIDATION, latest_in_group
from bench.system.errors import UserError

FIRST_OF_EACH_CLASS = 3

Contents = list[tuple[int, int]]
"""A group's classes, each with its number of images."""


@dataclass(frozen=True, eq=False)
class Split:
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    left_out: np.ndarray
    """Images whose group has an image on a later side, such as a training image that repeats a test image."""
    assigned: np.ndarray
    """The side of every row, also of those left out or beyond the limit."""


def split_dataset(
    dataset: Catalogue,
    *,
    validation: float,
    test: float,
    seed: int,
    limit: int | None = None,
    previous: Mapping[str, int] | None = None,
) -> Split:
    """`test` is a share of all images and `validation` a share of the rest; a side that the user gave is not drawn."""
    to_draw = [side for side in (TEST, VALIDATION) if side not in dataset.given]
    sides, left_out = _fixed_sides(dataset, previous or {}, to_draw)
    for side in to_draw:
        base = ~left_out if side == TEST else ~left_out & (sides != TEST)
        share = test if side == TEST else validation
        spare = 2 if side == TEST and VALIDATION in to_draw else 1
        sides[_draw_side(dataset, sides, side, base, share, spare, seed)] = side
    sides[sides == UNASSIGNED] = TRAIN
    train, held, tested = (np.flatnonzero((sides == side) & ~left_out) for side in (TRAIN, VALIDATION, TEST))
    _require_usable(dataset, train, held, tested)
    if limit is not None and limit < len(train) + len(held):
        held = stratified_sample(dataset, held, round(limit * len(held) / (len(train) + len(held))), seed)
        train = stratified_sample(dataset, train, limit - len(held), seed)
    return Split(train, held, tested, np.flatnonzero(left_out), sides)


def stratified_sample(dataset: Catalogue, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` of `rows`, sorted, and never less than one of each class. A larger sample contains a smaller one."""
    rows = np.sort(np.asarray(rows, np.int64))
    rows = rows[np.lexsort((_random(seed, "sample").random(len(dataset.labels))[rows], dataset.labels[rows]))]
    _, starts, sizes = np.unique(dataset.labels[rows], return_index=True, return_counts=True)
    rank = np.arange(len(rows)) - np.repeat(starts, sizes)
    turn = np.where(rank < FIRST_OF_EACH_CLASS, rank - FIRST_OF_EACH_CLASS, (rank + 0.5) / np.repeat(sizes, sizes))
    return np.sort(rows[np.argsort(turn, kind="stable")[: max(count, len(sizes))]])


def draw_folds(dataset: Catalogue, rows: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    """The held-out rows of each fold. There are fewer than `count` when there are fewer groups."""
    rows = np.sort(np.asarray(rows, np.int64))
    groups = _shuffled_groups(dataset, rows, _random(seed, "folds"))
    count = min(count, len(groups))
    held = [[0] * len(dataset.classes) for _ in range(count)]
    totals = [0] * count
    fold_of_group = np.zeros(dataset.groups.max() + 1, np.int64)
    # Large groups go first, so that small ones can even out the folds.
    for group, contents in sorted(groups.items(), key=lambda item: -_size(item[1])):
        crowding = [(sum(held[f][label] * n for label, n in contents), totals[f], f) for f in range(count)]
        fold_of_group[group] = fold = min(crowding)[2]
        for label, images in contents:
            held[fold][label] += images
            totals[fold] += images
    groups_of_rows: np.ndarray = dataset.groups[rows]
    folds: np.ndarray = fold_of_group[groups_of_rows]
    return [rows[folds == fold] for fold in range(count)]


def hold_back(dataset: Catalogue, rows: np.ndarray, wanted: np.ndarray, most: np.ndarray, seed: int) -> np.ndarray:
    """Whole groups of `rows`, in a seeded order, until each class has `wanted` images, and never more than `most`."""
    # The annotations spare mypy minutes on NumPy's overloads.
    turns: np.ndarray = _random(seed, "held back").random(int(dataset.groups.max()) + 1)
    own_groups: np.ndarray = dataset.groups[rows]
    order: np.ndarray = np.argsort(turns[own_groups])
    rows = rows[order]

    def first(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
        labels = dataset.labels[rows]
        order = np.argsort(labels, kind="stable")
        ranks = np.empty(len(rows), np.int64)
        ranks[order] = np.arange(len(rows)) - np.searchsorted(labels[order], labels[order])
        return ranks < counts[labels]

    def with_their_groups(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        groups = dataset.groups[rows]
        return np.isin(groups, groups[chosen])

    rows = rows[with_their_groups(rows, first(rows, wanted))]
    return np.sort(rows[~with_their_groups(rows, ~first(rows, most))])


def _random(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed % 2**64, *purpose.encode()])


def _size(contents: Contents) -> int:
    return sum(images for _, images in contents)


def _shuffled_groups(dataset: Catalogue, rows: np.ndarray, random: np.random.Generator) -> dict[int, Contents]:
    classes = len(dataset.classes)
    pairs, counts = np.unique(dataset.groups[rows] * classes + dataset.labels[rows], return_counts=True)
    groups, labels = np.divmod(pairs, classes)
    order = np.argsort(random.random(dataset.groups.max() + 1)[groups], kind="stable")
    shuffled: dict[int, Contents] = {}
    for group, label, images in zip(
        groups[order].tolist(), labels[order].tolist(), counts[order].tolist(), strict=True
    ):
        shuffled.setdefault(group, []).append((label, images))
    return shuffled


def _fixed_sides(dataset: Catalogue, previous: Mapping[str, int], to_draw: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The sides that the user or an earlier split has settled, and which rows they leave out."""
    sides = np.where(dataset.given > TRAIN, dataset.given, UNASSIGNED).astype(np.int8)
    beside_given = latest_in_group(dataset.groups, sides) > TRAIN
    sides[beside_given & (sides == UNASSIGNED)] = TRAIN
    if previous:
        before = np.array([previous.get(digest, UNASSIGNED) for digest in dataset.digests.tolist()], np.int8)
        kept = ~beside_given & np.isin(before, [TRAIN, *to_draw])
        sides[kept] = before[kept]
    latest = latest_in_group(dataset.groups, sides)
    sides = np.where(sides == UNASSIGNED, latest, sides)
    return sides, sides < latest


def _draw_side(
    dataset: Catalogue, sides: np.ndarray, side: int, base: np.ndarray, share: float, spare: int, seed: int
) -> np.ndarray:
    """A mask of the free rows that bring `side` to `share` of each class in `base`, sparing some groups of each."""

    def by_class(mask: np.ndarray) -> list[int]:
        return np.bincount(dataset.labels[mask], minlength=len(dataset.classes)).tolist()

    free = _shuffled_groups(dataset, np.flatnonzero(sides == UNASSIGNED), _random(seed, f"side {side}"))
    wanted = [max(1, round(share * images)) for images in by_class(base)]
    held = by_class(base & (sides == side))
    remaining = [min(1, images) for images in by_class(base & (sides == TRAIN))]
    for contents in free.values():
        for label, _ in contents:
            remaining[label] += 1
    taken: list[int] = []

    def take(group: int, spare: int) -> None:
        if all(remaining[label] > spare for label, _ in free[group]):
            taken.append(group)
            for label, images in free.pop(group):
                held[label] += images
                remaining[label] -= 1

    for group, contents in list(free.items()):
        # Would the group bring the counts closer to what is wanted, in squared error?
        if sum(images * (2 * (wanted[label] - held[label]) - images) for label, images in contents) > 0:
            take(group, spare)
    if not all(held):
        smallest_first = sorted(free, key=lambda group: _size(free[group]))
        for group in smallest_first:
            if not all(held[label] for label, _ in free[group]):
                take(group, spare)
        for group in smallest_first:
            if not any(held):
                take(group, 1)
    return np.isin(dataset.groups, taken)


def _require_usable(dataset: Catalogue, train: np.ndarray, validation: np.ndarray, test: np.ndarray) -> None:
    untrained = np.setdiff1d(np.arange(len(dataset.classes)), dataset.labels[train])
    if len(untrained):
        raise UserError(
            f"The class {dataset.classes[untrained[0]]!r} has no image left to train on, as each is held out or shares "
            "a group with a validation or test image: add other photos of it, or group them differently."
        )
    if not len(validation) or not len(test):
        raise UserError(
            f"{len(dataset.labels):,} images in {len(np.unique(dataset.groups)):,} groups of copies or related photos "
            f"leave none for the {'validation' if len(test) else 'test'} set: add photos, at least 3 different a class."
        )
