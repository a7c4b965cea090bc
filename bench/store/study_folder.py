"""The files of one study under the results folder."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np
from pydantic import BaseModel

from bench.store.summary import STUDY_FORMAT, Pictures, Summary
from bench.system.errors import UserError, require_known_format
from bench.system.publication import finish_publishing, is_publishing

RUN_AGAIN = "the study's own command holds the finals again and replaces it"
NEW_STUDY = "start a new study with --name; the model in best/ still works"


def _entry(name: str) -> property:
    return property(lambda folder: folder.path / name)


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    manifest = _entry("study.json")
    study_file = _entry("study.toml")
    """A copy of the study file as it was last run."""
    database = _entry("study.db")
    split = _entry("split.npz")
    outcome = _entry("finals.json")
    summary = _entry("summary.json")
    pictures = _entry("pictures.json")
    benchmarks = _entry("benchmarks.json")
    report = _entry("report.html")
    suspects = _entry("suspects.csv")
    best = _entry("best")
    finalists = _entry("finalists")

    @classmethod
    def existing(cls, results: Path, name: str) -> StudyFolder:
        """The stored study of this name, or of this study file."""
        folder = cls(results / Path(name).name.removesuffix(".toml"))
        if not folder.manifest.is_file():
            raise UserError(f"There is no study '{name}' in {results}: run it first, or see `list` and --results.")
        folder.recover()
        return folder

    def baseline(self, trial: int) -> Path:
        return self.path / "baselines" / f"{trial}.json"

    def kept_model(self, trial: int) -> Path:
        """The model folder of a finalist, the winner included."""
        return self.finalists / str(trial)

    def seen(self, trial: int) -> Path:
        """The rows that a finalist with a threshold was trained on. Another threshold must be set on other rows."""
        return self.kept_model(trial) / "seen.npy"

    def read_seen(self, trial: int) -> np.ndarray:
        try:
            return np.load(self.seen(trial))
        except (OSError, ValueError, EOFError) as error:
            raise damaged(self.seen(trial), "run the study's command again with more --time or --trials") from error

    def read_summary(self) -> Summary:
        if not self.summary.is_file():
            raise UserError(f"The study in {self.path} has no ranking yet: run it to its end first.")
        return read_stored(self.summary, Summary, "`report --study` writes it again")

    def read_pictures(self) -> Pictures:
        """A study that has no winner yet has none."""
        if not (self.pictures.exists() or self.best.exists()):
            return Pictures(samples=[], mistakes=[])
        return read_stored(self.pictures, Pictures, RUN_AGAIN)

    def recover(self) -> None:
        """For a reader: ends a publication that a killed process began. A live one ends its own at once."""
        if is_publishing(self.path):
            with suppress(UserError), locked(self):
                pass


@contextmanager
def locked(folder: StudyFolder) -> Iterator[None]:
    """The system frees the lock when its process ends, however it ends."""
    lock = filelock.FileLock(folder.path.parent / ".locks" / folder.path.name)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is working on the study '{folder.path.name}': wait for it, or use another --name."
        ) from None
    try:
        finish_publishing(folder.path)
        for leftover in folder.path.glob(".partial-*"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield
    finally:
        lock.release()


def read_stored[Stored: BaseModel](file: Path, kind: type[Stored], remedy: str) -> Stored:
    try:
        stored = json.loads(file.read_bytes())
        require_known_format(stored.get("format_version", 0), STUDY_FORMAT, f"The study in {file.parent}")
        return kind.model_validate(stored)
    except (FileNotFoundError, ValueError, AttributeError, TypeError) as error:
        raise damaged(file, remedy) from error


def damaged(file: Path, remedy: str) -> UserError:
    return UserError(f"{file} is {'damaged' if file.exists() else 'missing'}: restore it, or else {remedy}.")
