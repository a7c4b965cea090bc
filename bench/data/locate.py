"""Where a study's data is: where the user says, under `$BENCH_DATA`, in the cache, or else at its address."""

import gzip
import hashlib
import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bench.data.cache import writing_to_cache
from bench.data.files import READ_ERRORS, describe
from bench.data.listing import ARCHIVE_SUFFIXES
from bench.data.readers.layouts import is_table, require_path
from bench.system.atomic import atomic_path
from bench.system.errors import UserError
from bench.system.locations import cache_folder
from bench.system.progress import Progress, no_progress

CONNECT_SECONDS = 4
SILENCE_SECONDS = 15
MAX_DOWNLOAD_BYTES = 50 * 10**9


class DownloadFailed(Exception):
    """The message is a short reason."""


def locate_data(
    name: str,
    explicit: Path | None,
    downloads: Sequence[tuple[str, str | None]],
    generator: str | None,
    progress: Progress = no_progress,
) -> Path:
    """`downloads` are addresses, each with its checksum (`md5:…` or `sha256:…`) if one is published."""
    if explicit is not None:
        require_path(explicit.expanduser())
        return explicit.expanduser()
    if root := os.environ.get("BENCH_DATA"):
        for path in (Path(root, name).expanduser(), Path(root, f"{name}.zip").expanduser()):
            if path.exists():
                return path
    if generator is not None:
        from bench.data.generated import generate

        return generate(generator, progress)
    ways = f"pass its folder or file with --data, or put it at {Path(root or '$BENCH_DATA', name)}"
    if not downloads:
        raise UserError(f"The study {name} has no data, and no address to download it from: {ways}.")
    folder = (
        cache_folder() / "downloads" / hashlib.sha256(repr([tuple(d) for d in downloads]).encode()).hexdigest()[:16]
    )
    targets = [folder / _file_name(url) for url, _ in downloads]
    if len(set(targets)) < len(targets):
        raise UserError(f"Two downloads of the study {name} have the same file name: list each file once.")
    for (url, checksum), target in zip(downloads, targets, strict=True):
        try:
            if not target.exists():
                _download(url, checksum, target, progress)
        except DownloadFailed as error:
            address = re.sub(r"//[^/]*@", "//", url).partition("?")[0]
            raise UserError(
                f"Cannot download {address} ({error}). Get the data of {name} another way, then {ways}; "
                "--study cracks-demo needs no network."
            ) from error
    return targets[0] if len(targets) == 1 else folder


def _file_name(url: str) -> str:
    name = re.sub(r"[^\w.-]", "_", unquote(urlsplit(url).path.rpartition("/")[2])).lstrip(".")
    # An address that names no kind of file, as Kaggle's do, serves a zip.
    return (
        name
        if is_table(name) or name.lower().endswith((*ARCHIVE_SUFFIXES, ".gz", "ubyte"))
        else f"{name or 'data'}.zip"
    )


def _download(url: str, checksum: str | None, target: Path, progress: Progress) -> None:
    import requests

    with writing_to_cache(), atomic_path(target) as scratch:
        try:
            with requests.get(url, stream=True, timeout=(CONNECT_SECONDS, SILENCE_SECONDS)) as reply:
                if not reply.ok:
                    raise DownloadFailed(f"the server answered {reply.status_code} {reply.reason}")
                length = reply.headers.get("Content-Length", "")
                total = int(length) if length.isdecimal() else 0
                _require_within_limit(total)
                with scratch.open("wb") as file:
                    for block in reply.iter_content(1 << 16):
                        file.write(block)
                        _require_within_limit(file.tell())
                        progress(f"Downloading {target.name} (kB)", file.tell() // 1000, total // 1000)
        except requests.exceptions.ChunkedEncodingError as error:
            raise DownloadFailed("the download was cut off") from error
        except requests.exceptions.SSLError as error:
            raise DownloadFailed("no secure connection could be made") from error
        except requests.RequestException as error:
            raise DownloadFailed("the server cannot be reached") from error
        _check(scratch, checksum)


def _require_within_limit(size: int) -> None:
    if size > MAX_DOWNLOAD_BYTES:
        raise DownloadFailed(f"it is larger than the limit of {MAX_DOWNLOAD_BYTES // 10**9} GB")


def _check(path: Path, checksum: str | None) -> None:
    with path.open("rb") as file:
        start = file.read(256).removeprefix(b"\xef\xbb\xbf").lstrip()
        if not start or start.startswith(b"<"):
            raise DownloadFailed("the server sent a web page or nothing; it may want a login")
        if checksum:
            algorithm, _, expected = checksum.lower().rpartition(":")
            file.seek(0)
            if hashlib.file_digest(file, algorithm or "sha256").hexdigest() != expected:
                raise DownloadFailed("its checksum differs from the study's")
    if path.suffix.lower() == ".zip" and not zipfile.is_zipfile(path):
        raise DownloadFailed("it is not a whole zip file")
    if path.suffix.lower() == ".gz":
        try:
            with gzip.open(path) as packed:
                packed.seek(MAX_DOWNLOAD_BYTES)
        except READ_ERRORS as error:
            raise DownloadFailed(describe(error)) from error
