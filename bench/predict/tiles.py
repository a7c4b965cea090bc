"""Classifies a large photo piece by piece, at the scale that the model was trained on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.data.inputs import Input
from bench.data.preprocess import UnreadableImage, open_upright
from bench.predict.model import Model
from bench.predict.predictions import Predictions, Skip, judged, with_header
from bench.predict.runtime import Answers
from bench.store.model_folder import ModelDescription
from bench.system.errors import UserError
from bench.system.progress import Progress
from bench.system.spreadsheet import write_csv

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the upright photo."""
MAX_TILES = 1_000_000


@dataclass(frozen=True)
class TiledPhoto:
    photo: Input
    size: tuple[int, int]
    boxes: list[Box]
    tiles: Predictions
    sought: list[int]
    """The classes to point out: the positive one, or else each found class but the photo's commonest."""


def plan_tiles(photo: tuple[int, int], tile: tuple[int, int]) -> list[Box]:
    """Evenly spread from edge to edge, overlapping by at least half: what one tile cuts, another has in its middle."""
    width, height = map(min, photo, tile, strict=True)
    lefts, tops = _starts(photo[0], width), _starts(photo[1], height)
    if len(lefts) * len(tops) > MAX_TILES:
        raise UserError(
            f"Tiles of {width}×{height} cut a {photo[0]}×{photo[1]} photo into more than {MAX_TILES:,}: "
            "give a larger --tile-size."
        )
    return [(left, top, left + width, top + height) for top in tops for left in lefts]


def _starts(length: int, tile: int) -> list[int]:
    steps = math.ceil((length - tile) / max(tile // 2, 1))
    return np.linspace(0, length - tile, steps + 1).round().astype(int).tolist()


def classify_tiles(
    model: Model,
    photos: Sequence[Input],
    tile: tuple[int, int],
    threshold: float | None,
    progress: Progress,
    skip: Skip,
) -> list[TiledPhoto]:
    tiled = []
    for number, photo in enumerate(photos, 1):
        try:
            image = open_upright(photo.source(), brightness=model.description.preprocessing.brightness)
        except UnreadableImage as error:
            skip(photo.name, error)
            continue
        boxes = plan_tiles(image.size, tile)
        answers: list[Answers] = []
        for answer in model.each(boxes, image.crop):
            assert isinstance(answer, Answers)  # The photo is decoded already.
            answers.append(answer)
            progress(f"Tiles of photo {number} of {len(photos)}", len(answers), len(boxes))
        tiles = judged(model.description, [photo] * len(boxes), Answers.joined(answers, len(model.classes)), threshold)
        tiled.append(TiledPhoto(photo, image.size, boxes, tiles, _sought(model, tiles.chosen)))
    return tiled


def _sought(model: Model, chosen: np.ndarray) -> list[int]:
    return commonest_first(chosen)[1:] if model.positive is None else [model.positive]


def commonest_first(chosen: np.ndarray) -> list[int]:
    found, counts = np.unique(chosen, return_counts=True)
    return found[np.argsort(-counts, kind="stable")].tolist()


def write_tiles(path: Path, description: ModelDescription, photos: Sequence[TiledPhoto]) -> None:
    rows = (
        [*row, left, top, right - left, bottom - top]
        for photo in photos
        for row, (left, top, right, bottom) in zip(photo.tiles.rows(), photo.boxes, strict=True)
    )
    write_csv(path, *with_header(description, ["x", "y", "width", "height"], rows))
