"""Draws the inputs of `wide.py`: classes that are coarse patterns, each image disturbed in its own way.

python tests/speed/wide_inputs.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

# Images, classes, and width and height.
PHOTOS = {
    "small": (40, 2, (227, 227)),
    "12-megapixels": (100, 2, (4032, 3024)),
    "100-classes": (5_000, 100, (227, 227)),
    "40000-files": (40_000, 10, (64, 64)),
    "400000-files": (400_000, 10, (64, 64)),
}
TABLE_ROWS = 60_000


def draw(count: int, classes: int, size: tuple[int, int]):
    random = np.random.default_rng(count)
    patterns = random.integers(0, 60, (classes, 8, 8, 3), np.uint8)
    # Grain gives a JPEG the size, and so the decoding time, of a real photo.
    grain = random.integers(0, 16, (size[1], size[0], 1), np.uint8)
    for index in range(count):
        coarse = patterns[index % classes] + random.integers(0, 180, (8, 8, 3), np.uint8)
        yield index % classes, np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)) + grain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, (count, classes, size) in PHOTOS.items():
        for label in range(classes):
            (folder / name / f"class-{label}").mkdir(parents=True)
        for index, (label, pixels) in enumerate(draw(count, classes, size)):
            Image.fromarray(pixels).save(folder / name / f"class-{label}/{index}.jpg", quality=90)
    rows = [np.append(label, pixels[..., 0]) for label, pixels in draw(TABLE_ROWS, 10, (28, 28))]
    np.savetxt(folder / "60000-rows.csv", rows, "%d", ",")


if __name__ == "__main__":
    main()
