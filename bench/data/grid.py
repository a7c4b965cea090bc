"""A picture of the data as a network gets it: a row of samples for each class."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bench.config.params import Shape
from bench.data.dataset import Dataset

CELL = 96
GAP = 4
TITLE = 20
COLUMNS = 10
MOST_CLASSES = 100


def sample_grid(dataset: Dataset) -> Image.Image:
    classes = dataset.classes[:MOST_CLASSES]
    grid = Image.new("RGB", (GAP + COLUMNS * (CELL + GAP), len(classes) * (TITLE + CELL + GAP)), "white")
    pen, font = ImageDraw.Draw(grid), ImageFont.load_default(14)
    for label, name in enumerate(classes):
        top = label * (TITLE + CELL + GAP)
        rows = np.flatnonzero(dataset.labels == label)
        pen.text((GAP, top + 2), f"{' '.join(name.split())} ({len(rows):,})", "black", font)
        # Rows are ordered by digest, so the first are a random sample.
        for column, pixels in enumerate(dataset.thumbnails(rows[:COLUMNS], Shape(CELL, CELL))):
            grid.paste(Image.fromarray(pixels.squeeze()), (GAP + column * (CELL + GAP), top + TITLE))
    return grid
