"""Replaces several files of a folder together or not at all.

They are written aside, and one rename commits them. From then on, whoever holds the folder next moves them in.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_COMMITTED = ".publishing"
_VIEWS = (".csv", ".md", ".html")
"""Nothing reads these back, so one that cannot be replaced holds up nothing."""
_ASIDE = ".new"


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose entries replace those of `folder` when the block ends well. Hold the lock."""
    staged = folder / ".partial-publication"
    staged.mkdir()
    try:
        yield staged
        staged.rename(folder / _COMMITTED)
        finish_publishing(folder)
    except KeyboardInterrupt:
        finish_publishing(folder)
        raise
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def is_publishing(folder: Path) -> bool:
    return (folder / _COMMITTED).is_dir()


def finish_publishing(folder: Path) -> None:
    if not is_publishing(folder):
        return
    committed = folder / _COMMITTED
    # Folders first: Windows refuses to move one that is in use, and then nothing has changed yet.
    for entry in sorted(committed.iterdir(), key=lambda entry: (entry.is_file(), entry.name)):
        target = folder / entry.name
        if entry.is_dir() and target.exists():
            target.rename(folder / f".partial-{os.urandom(4).hex()}-old")
        try:
            entry.replace(target)
        except PermissionError:
            # On Windows, as long as a spreadsheet has it open.
            if target.suffix not in _VIEWS:
                raise
            entry.replace(_aside(target))
        else:
            _aside(target).unlink(missing_ok=True)
    committed.rmdir()
    for replaced in folder.glob(".partial-*-old"):
        shutil.rmtree(replaced, ignore_errors=True)


def set_aside(folder: Path) -> list[Path]:
    """The new versions of the files that could not be replaced."""
    return sorted(path for suffix in _VIEWS for path in folder.glob(f"*{_ASIDE}{suffix}"))


def _aside(file: Path) -> Path:
    return file.with_suffix(_ASIDE + file.suffix)
