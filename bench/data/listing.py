"""The files of a folder or an archive. A zip or a tar is read in place, so no name in one can write anywhere."""

import gzip
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from bench.data.cache import claim_entry, make_room, writing_to_cache
from bench.data.files import Listing, StoredFile, describe, open_zip, stored_file
from bench.system.atomic import atomic_path
from bench.system.errors import UserError

MAX_FILES = 5_000_000
MAX_ARCHIVE_BYTES = 200 * 10**9
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
CLUTTER = frozenset({"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)

Member = tuple[str, StoredFile | None]
"""Its name in the archive, and the file unless it is a folder."""


def is_container(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith(ARCHIVE_SUFFIXES)


def list_files(path: Path) -> Listing:
    """Everything in it but hidden files and what operating systems leave behind, sorted by name."""
    listing, location = Listing(), str(path.resolve())
    try:
        if path.is_dir():
            _walk(location, "", listing, frozenset())
        else:
            members = _zip_members if path.suffix.lower() == ".zip" else _tar_members
            _add_members(location, members(location), listing)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename or path}: {describe(error)}. Check its permissions.") from error
    listing.files.sort(key=lambda file: file.name)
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


def _add_members(archive: str, members: Iterable[Member], listing: Listing) -> None:
    folders, files, size = set(), {}, 0
    for count, (name, file) in enumerate(members, 1):
        size += file.size if file else 0
        _require_within_limits(archive, count, size)
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
        if parts and not any(map(_is_clutter, parts)):
            name = "/".join(parts).encode(errors="backslashreplace").decode()
            if file:
                files[name] = file._replace(name=name)
            else:
                folders.add(name)
    listing.files += files.values()
    parents = {name.rpartition("/")[0] for name in (*folders, *files)}
    listing.empty_folders += sorted(
        folder for folder in folders - parents if not any(parent.startswith(folder + "/") for parent in parents)
    )


def _require_within_limits(archive: str, files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_ARCHIVE_BYTES:
        limits = f"{MAX_ARCHIVE_BYTES // 10**9} GB unpacked and {MAX_FILES:,} files"
        raise UserError(f"{archive} is past the limits of {limits}: pass a part of it.")


def _zip_members(path: str) -> Iterator[Member]:
    try:
        members = open_zip(path).infolist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"{path} is not a whole zip file: download or copy it again.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"The names in {path} are not UTF-8: unpack it, and pass the folder.") from error
    for member in members:
        if member.flag_bits & 1:
            raise UserError(f"{path} needs a password: unpack it, and pass the folder.")
        if member.compress_type not in ZIP_METHODS:
            method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
            raise UserError(
                f"{path} is compressed by {method}, which Python cannot read: unpack it, and pass the folder."
            )
        file = StoredFile("", path, member.file_size, member.CRC, member.filename)
        yield member.filename, None if member.filename.endswith(("/", "\\")) else file


def _tar_members(path: str) -> Iterator[Member]:
    """Links are followed only to members of the same archive."""
    stamp = stored_file(path, "").stamp
    damaged = UserError(f"{path} is not a whole tar file: download or copy it again.")
    try:
        plain, files = _uncompressed(path, stamp), dict[str, StoredFile]()
        with tarfile.open(plain, "r:") as archive:
            for member in archive:
                if member.isreg() and not member.issparse():
                    files[member.name] = StoredFile("", plain, member.size, stamp, offset=member.offset_data)
                elif member.islnk() and member.linkname in files:
                    files[member.name] = files[member.linkname]
                if member.isdir() or member.name in files:
                    yield member.name, files.get(member.name)
            # The reader takes a cut or damaged header for the end.
            with Path(plain).open("rb") as file:
                file.seek(archive.offset)
                if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    raise damaged
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise damaged from error


def _uncompressed(path: str, stamp: int) -> str:
    """A gzip can be read only from its start, so the tar inside is kept in the cache."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path
    plain = claim_entry("tar", f"{path} {stamp}") / "data.tar"
    if not plain.exists():
        make_room(Path(path).stat().st_size)
        with gzip.open(path) as packed, ExitStack() as stack:
            with writing_to_cache():
                out = stack.enter_context(stack.enter_context(atomic_path(plain)).open("wb"))
            while block := packed.read(1 << 22):
                _require_within_limits(path, 0, packed.tell())
                with writing_to_cache():
                    out.write(block)
    return str(plain)
