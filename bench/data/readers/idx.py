"""MNIST's IDX files: one of images, and one of labels beside it."""

import math
import re
import struct

import numpy as np

from bench.data.files import StoredFile
from bench.data.samples import PixelTable, Sample
from bench.data.split_names import side_of_file
from bench.system.errors import UserError


def is_idx_images(name: str) -> bool:
    return re.search(r"idx3[-._]ubyte(\.gz)?$", name.lower()) is not None


def labels_name(images_name: str) -> str:
    """The name of the labels that go with a file of images, without `.gz`."""
    folder, slash, name = images_name.removesuffix(".gz").rpartition("/")
    return folder + slash + name.replace("images", "labels").replace("idx3", "idx1")


def read_idx(images_file: StoredFile, labels_file: StoredFile | None) -> PixelTable:
    images = _read_array(images_file, dimensions=3)
    labels = [""] * len(images)
    if labels_file is not None:
        labels = [str(label) for label in _read_array(labels_file, dimensions=1).tolist()]
        if len(labels) != len(images):
            raise UserError(
                f"{images_file.name} has {len(images):,} images, but {labels_file.name} has {len(labels):,} labels: "
                "use the pair that belongs together."
            )
    side = side_of_file(images_file.name)
    samples = [Sample(f"{images_file.name}:{row}", label, side) for row, label in enumerate(labels, 1)]
    return PixelTable(samples, images[..., None], "IDX files")


def _read_array(file: StoredFile, dimensions: int) -> np.ndarray:
    content = file.read_table()
    start = 4 + 4 * dimensions
    if len(content) > start and content[:4] == bytes([0, 0, 8, dimensions]):
        shape = struct.unpack(f">{dimensions}I", content[4:start])
        if math.prod(shape) == len(content) - start:
            return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
    raise UserError(f"{file.name} is not a whole IDX file of bytes: download or copy it again.")
