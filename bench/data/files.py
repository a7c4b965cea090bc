"""A file on disk, in a zip, or at a place in a larger file: all are read alike."""

import gzip
import io
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from bench.data.preprocess import UnreadableImage
from bench.system.errors import UserError

MAX_FILE_BYTES = 2 * 10**9

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".gif", ".avif", ".heic", ".heif", ".pbm", ".pgm", ".ppm"),
)
READ_ERRORS = (OSError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error)


class StoredFile(NamedTuple):
    name: str
    """Relative to the folder or archive, with forward slashes."""
    path: str
    """Of the file, or of the archive that holds it."""
    size: int
    stamp: int
    """Changes when the content does."""
    member: str | None = None
    offset: int | None = None
    """Of its bytes in `path`, for a member of a tar."""

    @property
    def is_on_disk(self) -> bool:
        return self.member is None and self.offset is None

    @property
    def is_image(self) -> bool:
        return self.name.lower().endswith(IMAGE_SUFFIXES)

    def open(self) -> IO[bytes]:
        if self.member is not None:
            return open_zip(self.path).open(self.member)
        if self.offset is None:
            return io.FileIO(self.path)
        with io.FileIO(self.path) as whole:
            whole.seek(self.offset)
            return io.BytesIO(whole.read(self.size))

    def read(self, at_most: int = MAX_FILE_BYTES + 1) -> bytes:
        """The content, without the gzip around it if the name ends in `.gz`. Raises one of `READ_ERRORS`."""
        content = io.BytesIO()
        if self.size <= MAX_FILE_BYTES:
            with self.open() as stored:
                stream = gzip.GzipFile(fileobj=stored) if self.name.lower().endswith(".gz") else stored
                while block := stream.read(min(at_most - content.tell(), 1 << 16)):
                    content.write(block)
        if max(self.size, content.tell()) > MAX_FILE_BYTES:
            raise OSError(f"larger than the limit of {MAX_FILE_BYTES / 10**9:g} GB")
        return content.getvalue()

    def read_image(self) -> bytes:
        try:
            return self.read()
        except READ_ERRORS as error:
            raise UnreadableImage(describe(error)) from error

    def read_table(self, at_most: int = MAX_FILE_BYTES + 1) -> bytes:
        try:
            return self.read(at_most)
        except READ_ERRORS as error:
            raise UserError(f"Cannot read {self.name}: {describe(error)}. Check the file, or copy it again.") from error


@dataclass
class Listing:
    files: list[StoredFile] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)


def describe(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def stored_file(path: str | Path, name: str) -> StoredFile:
    """A file on disk. One that is missing fails when it is read."""
    location = os.fspath(path)
    try:
        status = os.stat(location)  # noqa: PTH116 (a Path for each of 400,000 files costs seconds)
    except OSError, ValueError:
        return StoredFile(name, location, 0, 0)
    # Copying tools carry the modification time over, but never the change time.
    return StoredFile(name, location, status.st_size, status.st_mtime_ns + status.st_ctime_ns)


def open_zip(path: str) -> zipfile.ZipFile:
    return _open_zip_version(stored_file(path, ""), os.getpid())


@lru_cache(maxsize=4)
def _open_zip_version(archive: StoredFile, process: int) -> zipfile.ZipFile:
    # Kept open because reading the index takes long; `process` stops a forked child from sharing a file position.
    return zipfile.ZipFile(archive.path, metadata_encoding="utf-8")
