"""The files of a folder or a zip, listed and read alike. A zip is read in place, so it writes nothing anywhere."""

import gzip
import io
import os
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from bench.data.preprocess import UnreadableImage
from bench.errors import UserError

MAX_FILES = 5_000_000
MAX_ARCHIVE_BYTES = 200 * 10**9
MAX_FILE_BYTES = 2 * 10**9

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff"),
    *(".bmp", ".gif", ".avif", ".heic", ".heif", ".pbm", ".pgm", ".ppm"),
)
CLUTTER = frozenset({"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
READ_ERRORS = (OSError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error)


class StoredFile(NamedTuple):
    name: str
    """Relative to the folder or zip, with forward slashes."""
    path: str
    """Of the file, or of the zip that holds it."""
    size: int
    stamp: int
    """Changes when the content does."""
    member: str | None = None

    @property
    def is_image(self) -> bool:
        return self.name.lower().endswith(IMAGE_SUFFIXES)

    def read(self, at_most: int = MAX_FILE_BYTES + 1) -> bytes:
        """The content, without the gzip around it if the name ends in `.gz`. Raises one of `READ_ERRORS`."""
        content = io.BytesIO()
        if self.size <= MAX_FILE_BYTES:
            with io.FileIO(self.path) if self.member is None else _open_zip(self.path).open(self.member) as stored:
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
    except (OSError, ValueError):
        return StoredFile(name, location, 0, 0)
    # Copying tools carry the modification time over, but never the change time.
    return StoredFile(name, location, status.st_size, status.st_mtime_ns + status.st_ctime_ns)


def is_container(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip"


def list_files(path: Path) -> Listing:
    """Everything in a folder or zip but hidden files and what operating systems leave behind, sorted by name."""
    listing = Listing()
    try:
        if path.is_dir():
            _walk(str(path.resolve()), "", listing, frozenset())
        else:
            _list_zip(str(path.resolve()), listing)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {describe(error)}. Check its permissions.") from error
    listing.files.sort()
    return listing


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def _walk(folder: str, prefix: str, listing: Listing, ancestors: frozenset[str]) -> None:
    target = os.path.realpath(folder)
    if target in ancestors:  # A link back to a folder above.
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not _is_clutter(entry.name)]
    if not entries and prefix:
        listing.empty_folders.append(prefix.rstrip("/"))
    if len(listing.files) + len(entries) > MAX_FILES:
        raise UserError(f"{folder} takes the data past the limit of {MAX_FILES:,} files: pass a smaller folder.")
    for entry in entries:
        # Names go into JSON and onto terminals, which refuse the stand-ins for undecodable bytes.
        name = prefix + entry.name.encode(errors="backslashreplace").decode()
        if entry.is_dir():
            _walk(entry.path, name + "/", listing, ancestors | {target})
        else:
            listing.files.append(stored_file(entry.path, name))


def _list_zip(path: str, listing: Listing) -> None:
    try:
        members = _open_zip(path).infolist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"{path} is not a whole zip file: download or copy it again.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"The names in {path} are not UTF-8: unpack it, and pass the folder.") from error
    if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
        limits = f"{MAX_ARCHIVE_BYTES // 10**9} GB unpacked and {MAX_FILES:,} files"
        raise UserError(f"{path} is past the limits of {limits}: pass a part of it.")
    if any(member.flag_bits & 1 for member in members):
        raise UserError(f"{path} needs a password: unpack it, and pass the folder.")
    folders = set()
    for member in members:
        parts = [part for part in re.split(r"[/\\]", member.filename) if part not in ("", ".", "..")]
        if not parts or any(map(_is_clutter, parts)):
            continue
        if member.filename.endswith(("/", "\\")):
            folders.add("/".join(parts))
        else:
            listing.files.append(StoredFile("/".join(parts), path, member.file_size, member.CRC, member.filename))
    parents = {name.rpartition("/")[0] for name in (*folders, *(file.name for file in listing.files))}
    listing.empty_folders += sorted(
        folder for folder in folders - parents if not any(parent.startswith(folder + "/") for parent in parents)
    )


def _open_zip(path: str) -> zipfile.ZipFile:
    return _open_zip_version(stored_file(path, ""), os.getpid())


@lru_cache(maxsize=4)
def _open_zip_version(archive: StoredFile, process: int) -> zipfile.ZipFile:
    # Kept open because reading the index takes long; `process` stops a forked child from sharing a file position.
    return zipfile.ZipFile(archive.path, metadata_encoding="utf-8")
