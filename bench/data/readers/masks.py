"""Segmentation masks that lie among the photos. A name is no proof: `mask` is also a class of faces."""

import io
import re
from collections import defaultdict
from contextlib import suppress

import numpy as np

from bench.data.files import StoredFile
from bench.data.preprocess import UnreadableImage, opened

_FOLDER = re.compile(
    r"(?:^|/)((?:\w+[_ -])?(?:masks?|ground[_ -]?truths?|gt|annotations?|labels?|segmentations?))/", re.I
)
_ENDING = re.compile(r"[_ -](mask|gt|label|seg)\.\w+$", re.I)
LOOKED_AT = 5
MOST_LEVELS = 8
NEAR_BLACK_OR_WHITE = 0.95


def find_masks(images: list[StoredFile]) -> set[str]:
    """By name. Each kind of suspect is judged by a few of its pictures."""
    jpegs = {file.name.rpartition(".")[0] for file in images if file.name.lower().endswith((".jpg", ".jpeg"))}
    suspects: dict[str, list[StoredFile]] = defaultdict(list)
    folders = {folder: _FOLDER.search(folder + "/") for folder in {file.name.rpartition("/")[0] for file in images}}
    for file in images:
        if named := folders[file.name.rpartition("/")[0]] or _ENDING.search(file.name[-12:]):
            suspects[named[1].lower()].append(file)
        else:
            suspects["beside a photo" if file.name.endswith(".png") and file.name[:-4] in jpegs else ""].append(file)
    photos = suspects.pop("", [])
    masks = {file.name for files in suspects.values() if _are_flat(files) for file in files}
    # Among line drawings, flatness shows nothing.
    return masks if masks and photos and not _are_flat(photos) else set()


def _are_flat(files: list[StoredFile]) -> bool:
    verdicts = []
    for file in files[:: max(1, len(files) // LOOKED_AT)]:
        with suppress(UnreadableImage), opened(io.BytesIO(file.read_image())) as image:
            levels = np.asarray(image.convert("L"))
            is_stark = ((levels < 16) | (levels > 239)).mean() > NEAR_BLACK_OR_WHITE
            verdicts.append(is_stark or len(np.unique(levels)) <= MOST_LEVELS)
    return bool(verdicts) and all(verdicts)
