"""The three sides of a split, and the words that users have for them."""

import re

import numpy as np

UNASSIGNED, TRAIN, VALIDATION, TEST = -1, 0, 1, 2
SIDE_NAMES = {TRAIN: "train", VALIDATION: "validation", TEST: "test"}
SIDE_WORDS = {
    **dict.fromkeys(("train", "training", "trainset"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing", "testset", "t10k"), TEST),
}
PLAIN_FOLDER_WORDS = frozenset(
    {"image", "images", "img", "imgs", "jpegimages", "photos", "pictures", "data", "dataset", "set", "files", "jpg"}
    | {"unknown", "unlabeled", "unlabelled"}
)
"""They say what a folder holds, and nothing of its class."""


def side_named_by(name: str) -> int:
    """The side that a name such as `Train`, `test_set` or `mnist_test.csv` speaks of, if it speaks of just one."""
    sides = {SIDE_WORDS[word] for word in re.split(r"[\W_]+", name.lower()) if word in SIDE_WORDS}
    return sides.pop() if len(sides) == 1 else UNASSIGNED


def side_of_folder(name: str) -> int:
    """Stricter, for a name that may be a class's: `train2017` and `test_images` are sides, and `test tube` is none."""
    words = set(re.findall(r"[^\W\d_]+", name.lower()))
    return side_named_by(" ".join(words)) if words - PLAIN_FOLDER_WORDS <= SIDE_WORDS.keys() else UNASSIGNED


def side_of_file(name: str) -> int:
    """The side that a table's own name speaks of, or else the folder that it is in."""
    sides = map(side_named_by, reversed(name.split("/")[-2:]))
    return next((side for side in sides if side != UNASSIGNED), UNASSIGNED)


def latest_in_group(groups: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """For each row, the latest side that any image of its group is on."""
    latest = np.full(groups.max() + 1, UNASSIGNED, sides.dtype)
    np.maximum.at(latest, groups, sides)
    return latest[groups]
