"""The images to predict on: files, folders, zips and tables, with or without labels."""

import glob
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.data.files import StoredFile, stored_file
from bench.data.listing import is_container, list_files
from bench.data.readers.class_folders import read_class_folders
from bench.data.readers.layouts import TableFiles, find_tables, is_table, read_embedded, read_single_file, require_path
from bench.data.readers.photo_folder import read_by_tables
from bench.data.samples import INFERRED, UNLABELLED, Columns, Photos, class_name
from bench.system.errors import UserError

StoredImage = StoredFile | np.ndarray


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    label_hints: tuple[str, ...]
    """The table's label, or the names of the enclosing folders, innermost first."""
    image: StoredImage
    is_listed: bool = False
    """A table names it, so a hint is surely a label."""

    def source(self) -> io.BytesIO | np.ndarray:
        """What `load_pixels` takes. Raises `UnreadableImage`."""
        return self.image if isinstance(self.image, np.ndarray) else io.BytesIO(self.image.read_image())


def list_inputs(
    paths: Sequence[Path], columns: Columns = INFERRED, warn: Callable[[str], None] = lambda text: None
) -> list[Input]:
    """Labels that cannot be understood stop no prediction, unless the user named their column: `warn` is told."""
    inputs = []
    for path in (path for given in paths for path in _expanded(given)):
        require_path(path)
        try:
            inputs += _inputs_at(path, columns)
        except UserError as error:
            if columns.label:
                raise
            inputs += _inputs_at(path, columns._replace(label=UNLABELLED))
            warn(f"Its labels are not used. {error}")
    return inputs


def holds_many(path: Path) -> bool:
    """A folder, an archive or a table."""
    return path.exists() and (is_container(path) or is_table(path.name))


def _expanded(path: Path) -> list[Path]:
    """Windows' shells leave `*.jpg` to the program."""
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path)))) or [path]  # noqa: PTH207 (may be absolute)


def _inputs_at(path: Path, columns: Columns) -> list[Input]:
    if not is_container(path):
        if is_table(path.name):
            return _labelled_inputs(read_single_file(path, columns), path.parent)
        return [Input(str(path), (class_name(path.absolute().parent.name),), stored_file(path.absolute(), path.name))]
    listing = list_files(path)
    images = [file for file in listing.files if file.is_image]
    if layout := read_embedded(listing.files, columns) or (None if images else find_tables(listing.files, columns)):
        return _labelled_inputs(layout, path)
    if not images:
        raise UserError(f"{path} holds no images: pass photos, a folder or archive of them, or a table.")
    has_tables = columns.label != UNLABELLED and (columns.label or len(images) < len(listing.files))
    if has_tables and (listed := read_by_tables(listing, read_class_folders(listing), columns)):
        # What the tables leave out is still classified.
        labels = {sample.name: (sample.label,) * bool(sample.label) for sample in listed.samples}
        return [Input(str(path / file.name), labels.get(file.name, ()), file, True) for file in images]
    outer = path.resolve().name if path.is_dir() else path.name.partition(".")[0]
    return [
        Input(str(path / file.name), tuple(map(class_name, [*reversed(file.name.split("/")[:-1]), outer])), file)
        for file in images
    ]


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
