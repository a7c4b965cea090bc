"""An output replaces only what an earlier run wrote. Anything else at its path is the user's, and is refused."""

import codecs
import hashlib
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from bench.predict.drawing import PICTURE_MARK
from bench.predict.predictions import FIRST_COLUMNS
from bench.system.errors import UserError

CHECKSUMS_FILE = "SHA256SUMS"
CHECKSUMS_TITLE = "# Written by `run-bench export`"
BYTES_BEFORE_THE_MARK = 2**18
"""At most, in a page. The style sheet comes first."""
# Running the example or opening the folder leaves these behind.
_TRACES = {"__pycache__", ".DS_Store", "Thumbs.db"}


def check_csv_target(path: Path, command: str = "predict", first_columns: Sequence[str] = FIRST_COLUMNS) -> None:
    if not _is_taken(path, "--csv"):
        return
    with path.open("rb") as file:
        start = file.read(64).removeprefix(codecs.BOM_UTF8)
    if not start.startswith(",".join(first_columns).encode()):
        raise UserError(f"{path} exists and is not a table that `{command}` wrote: give --csv another name.")


def check_picture_target(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise UserError(f"--show writes a PNG, and {path} is not named like one: give a name such as out.png.")
    if _is_taken(path, "--show") and not _is_marked(path):
        raise UserError(f"{path} exists and is not a picture that `predict` drew: give --show another name.")


def check_page_target(path: Path, option: str, command: str, mark: str) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{option} writes a page, and {path} is not named like one: give a name such as out.html.")
    if _is_taken(path, option):
        with path.open("rb") as file:
            if mark.encode() not in file.read(BYTES_BEFORE_THE_MARK):
                raise UserError(f"{path} exists and is not a page that `{command}` wrote: give {option} another name.")


def _is_taken(path: Path, option: str) -> bool:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a regular file: give {option} the name of a file.")
    return path.exists() and path.stat().st_size > 0


def _is_marked(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return PICTURE_MARK in picture.info.items()
    except OSError, Image.DecompressionBombError:
        return False


def seal_export(folder: Path) -> None:
    """Lists the folder's files as `sha256sum` does, which lets a later export tell that nothing in it is the user's."""
    (folder / CHECKSUMS_FILE).write_bytes(
        b"\n".join([CHECKSUMS_TITLE.encode(), *map(_checksum, _contents(folder)), b""])
    )


def check_export_target(folder: Path) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise UserError(f"{folder} is a file: give --out a new or empty folder.")
    if folder.samefile(Path.cwd()):
        raise UserError("--out is the current folder, and export replaces its folder whole: name a new one inside it.")
    if not any(folder.iterdir()):
        return
    checksums = folder / CHECKSUMS_FILE
    sealed = checksums.read_bytes().splitlines() if checksums.is_file() else []
    if CHECKSUMS_TITLE.encode() not in sealed:
        raise UserError(f"{folder} holds files that `export` did not write: give --out a new or empty folder.")
    for path in _contents(folder):
        if not path.is_file() or _checksum(path) not in sealed:
            raise UserError(f"{path} was added or changed after the last export: move it away, or give another --out.")


def _contents(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name not in {*_TRACES, CHECKSUMS_FILE})


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode() + b"  " + bytes(Path(path.name))
