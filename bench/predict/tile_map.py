"""The picture of `predict --tile --show`: each photo, with the tiles of the sought classes marked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from bench.predict.drawing import FAINT, INK, fitted, save_page, write
from bench.predict.tiles import TiledPhoto
from bench.store.model_folder import ModelDescription

MAX_PHOTOS = 12
LONGEST_SIDE = 1600
LINE_HEIGHT = 24
# Told apart with any colour vision, and on grey concrete.
COLOURS = ("#e6261f", "#0072b2", "#f0c800", "#009e73", "#cc79a7", "#56b4e9")
STRONGEST_TINT = 0.4


def draw_tiles(path: Path, description: ModelDescription, photos: Sequence[TiledPhoto]) -> None:
    notes = ["Outlined: the tiles where a class was found. The tint is deeper where more tiles agree."]
    shown = list(photos)
    if len(shown) > MAX_PHOTOS:
        shown = sorted(shown, key=lambda photo: -np.isin(photo.tiles.chosen, photo.sought).mean())[:MAX_PHOTOS]
        notes.append(f"The {MAX_PHOTOS} of {len(photos):,} photos with the largest share of such tiles.")
    # A class keeps its colour from photo to photo.
    marked = list(dict.fromkeys(sought for photo in shown for sought in photo.sought))
    colours = dict(zip(marked, COLOURS, strict=False))
    if len(marked) > len(colours):
        notes.append(f"{len(colours)} of {len(marked)} classes are drawn. --positive chooses one; --csv lists all.")
    columns = 1 if len(shown) == 1 else 2
    panels = [
        _panel(photo, colours, LONGEST_SIDE if columns == 1 else LONGEST_SIDE * 5 // 8, description) for photo in shown
    ]
    save_page(path, description, notes, panels, columns)


def _panel(photo: TiledPhoto, colours: dict[int, str], side: int, description: ModelDescription) -> Image.Image:
    picture = fitted(photo.photo.source(), side, description)
    drawn = [sought for sought in photo.sought if sought in colours]
    for sought in drawn:
        _mark(picture, photo, sought, colours[sought])
    counts = np.bincount(photo.tiles.chosen, minlength=len(photo.tiles.classes))
    commonest = int(counts.argmax())
    legend = drawn if commonest in drawn else [*drawn, commonest]
    top = LINE_HEIGHT * (len(legend) + 1) + 4
    panel = Image.new("RGB", (max(picture.width, 480), top + picture.height), "white")
    panel.paste(picture, (0, top))
    write(panel, (0, 17), photo.photo.name, 16, INK)
    for line, index in enumerate(legend, 1):
        baseline, colour = 17 + line * LINE_HEIGHT, colours[index] if index in drawn else None
        ImageDraw.Draw(panel).rectangle((0, baseline - 13, 14, baseline + 1), colour, colour or FAINT)
        share = f"{counts[index]:,} of {counts.sum():,} tiles ({counts[index] / counts.sum():.1%})"
        write(panel, (22, baseline), f"{photo.tiles.classes[index]}: {share}", 15, INK)
    return panel


def _mark(picture: Image.Image, photo: TiledPhoto, sought: int, colour: str) -> None:
    scale = np.tile(np.divide(picture.size, photo.size), 2)
    boxes = np.rint(np.array(photo.boxes) * scale).astype(int)
    seen, found = np.zeros((2, picture.height, picture.width), np.float32)
    for (left, top, right, bottom), chosen in zip(boxes, photo.tiles.chosen, strict=True):
        seen[top:bottom, left:right] += 1
        found[top:bottom, left:right] += chosen == sought
    tint = 255 * STRONGEST_TINT * found / seen.clip(min=1)
    picture.paste(colour, mask=Image.fromarray(tint.astype(np.uint8)))
    # The border lets the outline run along the photo's edge too.
    region = ImageOps.expand(Image.fromarray((found > 0).astype(np.uint8) * 255), 2)
    outline = ImageChops.subtract(region, region.filter(ImageFilter.MinFilter(5)))
    picture.paste(colour, mask=ImageOps.crop(outline, 2))
