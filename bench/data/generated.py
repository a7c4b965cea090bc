"""Images drawn from a seed, for a study that needs no network."""

from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image, ImageDraw

from bench.data.cache import writing_to_cache
from bench.system.atomic import atomic_folder
from bench.system.errors import UserError
from bench.system.locations import cache_folder
from bench.system.progress import Progress

VERSION = 1
"""Raise it when the drawing changes."""
SIZE = 64
IMAGES_A_CLASS = 600
OVERSAMPLING = 3


def generate(generator: str, progress: Progress) -> Path:
    """A folder of class folders in the cache."""
    if generator != "concrete":
        raise UserError(f'There is no generator called {generator!r}: the only one is "concrete".')
    folder = cache_folder() / "generated" / f"generated-concrete-{VERSION}"
    with writing_to_cache():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / "lock"):
            if not folder.exists():
                _draw_all(folder, progress)
    return folder


def _draw_all(folder: Path, progress: Progress) -> None:
    with atomic_folder(folder) as scratch:
        for cracked, name in enumerate(("Negative", "Positive")):
            (scratch / name).mkdir()
            for number in range(IMAGES_A_CLASS):
                image = draw_concrete(np.random.default_rng([cracked, number]), bool(cracked))
                Image.fromarray(image).save(scratch / name / f"{number:04}.png", compress_level=0)
                progress("Drawing generated images", cracked * IMAGES_A_CLASS + number + 1, 2 * IMAGES_A_CLASS)


def draw_concrete(random: np.random.Generator, cracked: bool) -> np.ndarray:
    """A crack wanders. Both classes have stains, pits, and joints and scratches that are as dark but straight."""
    surface = random.uniform(120, 200) + random.normal(0, random.uniform(2, 6), (SIZE, SIZE))
    for cells, strength in ((3, 12), (8, 6), (24, 4)):
        blotches = Image.fromarray(random.normal(0, random.uniform(0.3, 1) * strength, (cells, cells)).astype("f"))
        surface += np.asarray(blotches.resize((SIZE, SIZE), Image.Resampling.BICUBIC))

    span = SIZE * OVERSAMPLING
    marks = Image.new("L", (span, span))
    pen = ImageDraw.Draw(marks)
    for _ in range(random.poisson(0.7)):
        (x, y), (width, height) = random.uniform(0, span, 2), random.uniform(8, 35, 2)
        pen.ellipse((x - width, y - height, x + width, y + height), fill=int(random.integers(5, 18)))
    for _ in range(random.poisson(5)):
        pen.circle(tuple(random.uniform(0, span, 2)), random.uniform(1.5, 5), fill=int(random.integers(25, 80)))
    # One more straight line in most sound images, so that the amount of ink gives nothing away.
    for _ in range(random.binomial(1, 0.25) + (not cracked and random.random() < 0.6)):
        _draw_line(pen, random, span, wander=0)
    if cracked:
        _draw_line(pen, random, span, wander=random.uniform(0.5, 0.9))
    surface -= np.asarray(marks.reduce(OVERSAMPLING))
    tint = 1 + random.uniform(0, 0.05) * np.array([1, 0.2, -1])
    return (surface[..., None] * tint).clip(0, 255).astype(np.uint8)


def _draw_line(pen: ImageDraw.ImageDraw, random: np.random.Generator, span: int, wander: float) -> None:
    steps = int(random.integers(10, 26))
    headings = random.uniform(0, 2 * np.pi) + wander * (
        random.normal(0, 1, steps) + random.normal(0, 0.2, steps).cumsum()
    )
    points = np.cumsum(span / 18 * np.stack([np.cos(headings), np.sin(headings)], axis=1), axis=0)
    points += random.uniform(0.25, 0.75, 2) * span - points.mean(axis=0)
    pen.line(points.ravel().tolist(), fill=int(random.integers(30, 85)), width=int(random.integers(3, 6)))
