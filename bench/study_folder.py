"""The files of one study under the results folder."""

import json
from dataclasses import dataclass
from pathlib import Path

from bench.errors import UserError, require_known_format
from bench.summary import STUDY_FORMAT, Pictures, Summary


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @classmethod
    def existing(cls, results: Path, name: str) -> "StudyFolder":
        """The stored study of this name, or of this study file."""
        folder = cls(results / Path(name).name.removesuffix(".toml"))
        if not folder.manifest.is_file():
            raise UserError(f"There is no study '{name}' in {results}: run it first, or see `list` and --results.")
        return folder

    @property
    def manifest(self) -> Path:
        return self.path / "study.json"

    @property
    def study_file(self) -> Path:
        """A copy of the study file as it was last run."""
        return self.path / "study.toml"

    @property
    def database(self) -> Path:
        return self.path / "study.db"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def pictures(self) -> Path:
        return self.path / "pictures.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def best(self) -> Path:
        return self.path / "best"

    def kept_model(self, trial: int) -> Path:
        """The model folder of a finalist, the winner included."""
        return self.path / "finalists" / str(trial)

    def read_summary(self) -> Summary:
        if not self.summary.is_file():
            raise UserError(f"The study in {self.path} has no ranking yet: run it to its end first.")
        return Summary.model_validate(read_versioned(self.summary))

    def read_pictures(self) -> Pictures:
        return Pictures.model_validate_json(self.pictures.read_bytes())


def read_versioned(file: Path) -> dict:
    try:
        stored = json.loads(file.read_bytes())
    except ValueError as error:
        raise UserError(f"{file} is damaged ({error}): restore it, or start a new study with --name.") from error
    require_known_format(stored["format_version"], STUDY_FORMAT, f"The study in {file.parent}")
    return stored
