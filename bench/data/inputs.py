"""The images to predict on: files, folders, zips and tables, with or without labels."""

import glob
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.data.files import StoredFile, is_container, list_files, stored_file
from bench.data.layouts import TableFiles, find_tables, is_table, read_photo_lists, read_single_file, require_path
from bench.data.samples import Photos, class_name
from bench.errors import UserError

StoredImage = StoredFile | np.ndarray


def image_source(image: StoredImage) -> io.BytesIO | np.ndarray:
    """What `load_square` takes. Raises `UnreadableImage`."""
    return image if isinstance(image, np.ndarray) else io.BytesIO(image.read_image())


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    label_hints: tuple[str, ...]
    """The table's label, or the names of the enclosing folders, innermost first."""
    image: StoredImage
    is_listed: bool = False
    """A table names it, so a hint is surely a label."""

    def source(self) -> io.BytesIO | np.ndarray:
        """What `load_square` takes. Raises `UnreadableImage`."""
        return image_source(self.image)


def list_inputs(paths: Sequence[Path]) -> list[Input]:
    return [item for given in paths for path in _expanded(given) for item in _inputs_at(path)]


def _expanded(path: Path) -> list[Path]:
    """Windows' shells leave `*.jpg` to the program."""
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path)))) or [path]  # noqa: PTH207 (may be absolute)


def _inputs_at(path: Path) -> list[Input]:
    require_path(path)
    if not is_container(path):
        if is_table(path.name):
            return _labelled_inputs(read_single_file(path), path.parent)
        return [Input(str(path), (class_name(path.absolute().parent.name),), stored_file(path.absolute(), path.name))]
    listing = list_files(path)
    files = listing.files
    outer = path.resolve().name if path.is_dir() else path.stem
    images = [
        Input(str(path / file.name), tuple(map(class_name, [*reversed(file.name.split("/")[:-1]), outer])), file)
        for file in files
        if file.is_image
    ]
    if images and (listed := read_photo_lists(listing)):
        # The table outranks the folders, as in training. What it leaves out is still classified.
        labels = {sample.name: (sample.label,) * bool(sample.label) for sample in listed.samples}
        return [Input(str(path / file.name), labels.get(file.name, ()), file, True) for file in files if file.is_image]
    if images:
        return images
    if tables := find_tables(files):
        return _labelled_inputs(tables, path)
    raise UserError(f"{path} holds no images: pass photos, a folder or zip of them, a pixel CSV or an IDX file.")


def _labelled_inputs(layout: Photos | TableFiles, folder: Path) -> list[Input]:
    parts = (
        [(layout.samples, layout.files)]
        if isinstance(layout, Photos)
        else [(table.samples, list(table.images)) for table in layout.read()[0]]
    )
    return [
        Input(str(folder / sample.name), (sample.label,) if sample.label else (), image, True)
        for samples, images in parts
        for sample, image in zip(samples, images, strict=True)
    ]
