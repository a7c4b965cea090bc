"""A picture of the data in its own shape: a row of samples for each class."""

import base64
import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench.config.params import Shape
from bench.data.dataset import Dataset

CELL = 96
GAP = 4
TITLE = 20
COLUMNS = 10
"""Of square pictures."""
MOST_CLASSES = 100


def picture_shape(native_size: tuple[int, int], side: int) -> Shape:
    """The data's shape at the area of a square of this side, but at most three times as long."""
    width, height = native_size
    scale = min(side / math.sqrt(width * height), 3 * side / max(native_size))
    return Shape(max(1, round(height * scale)), max(1, round(width * scale)))


def as_picture(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def as_jpeg(picture: Image.Image) -> str:
    """In base64."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()


def sample_grid(dataset: Dataset) -> Image.Image:
    classes = dataset.classes[:MOST_CLASSES]
    cell = picture_shape(dataset.native_size, CELL)
    width, row_height = GAP + COLUMNS * (CELL + GAP), TITLE + cell.height + GAP
    columns = (width - GAP) // (cell.width + GAP)
    grid = Image.new("RGB", (width, len(classes) * row_height), "white")
    pen, font = ImageDraw.Draw(grid), ImageFont.load_default(14)
    for label, name in enumerate(classes):
        top = label * row_height
        rows = np.flatnonzero(dataset.labels == label)
        pen.text((GAP, top + 2), f"{' '.join(name.split())} ({len(rows):,})", "black", font)
        # Rows are ordered by digest, so the first are a random sample.
        for column, pixels in enumerate(dataset.thumbnails(rows[:columns], cell)):
            grid.paste(as_picture(pixels), (GAP + column * (cell.width + GAP), top + TITLE))
    return grid
