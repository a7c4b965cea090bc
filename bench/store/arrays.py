"""Images from memory, kept once under the results folder as a zip that any command reads."""

import csv
import hashlib
import io
import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.data.in_memory import InMemory
from bench.system.atomic import atomic_path
from bench.system.errors import UserError
from bench.system.progress import Progress

FOLDER = "stored-arrays"
FILE = "arrays.zip"
"""A study is named after it, unless it has a name."""


@contextmanager
def stored_arrays(images: InMemory, results: Path, progress: Progress) -> Iterator[Path]:
    """The same images and labels get the same file. A new one goes again if the block leaves no study of it."""
    digest = hashlib.sha256(json.dumps(images.labels).encode())
    for _, content in _counted(images, "Checking the images", progress):
        digest.update(content)
    file = results.absolute() / FOLDER / digest.hexdigest()[:24] / FILE
    is_new = not zipfile.is_zipfile(file)
    try:
        if is_new:
            _write(file, images, progress)
        yield file
    finally:
        if is_new and not any(file.parent.name.encode() in one.read_bytes() for one in results.glob("*/study.json")):
            shutil.rmtree(file.parent, ignore_errors=True)
            with suppress(OSError):  # Other images are kept there.
                file.parent.parent.rmdir()


def _write(file: Path, images: InMemory, progress: Progress) -> None:
    table = io.StringIO()
    rows = csv.writer(table, quoting=csv.QUOTE_ALL)
    rows.writerow(["path", "label"])
    try:
        with atomic_path(file) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            files = _counted(images, "Storing the images", progress)
            for (name, content), label in zip(files, images.labels, strict=True):
                archive.writestr(name, content)
                rows.writerow([name, label])
            archive.writestr("labels.csv", table.getvalue().encode(errors="backslashreplace"))
    except OSError as error:
        raise UserError(
            f"Cannot store the images in {file.parent.parent} ({error.strerror}): they take a byte for each pixel and "
            "channel. Free some space, or choose another folder with results=."
        ) from error


def _counted(images: InMemory, activity: str, progress: Progress) -> Iterator[tuple[str, bytes]]:
    for done, file in enumerate(images.files(), 1):
        yield file
        progress(activity, done, len(images.labels))
