"""A study's result for Python: `load_study`, and what `run_study` returns."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PrivateAttr

from bench.report.notebook import study_line, study_view
from bench.report.ranking import rank_stored
from bench.store.study_folder import StudyFolder
from bench.store.summary import Entry, Summary
from bench.store.trials import read_trials
from bench.system.locations import DEFAULT_RESULTS

if TYPE_CHECKING:
    from pandas import DataFrame


def load_study(name: str | Path, results: str | Path = DEFAULT_RESULTS) -> Study:
    """A stored study, by its name in `results` or by its folder. It trains nothing and writes nothing."""
    path = Path(name).expanduser()
    is_folder = len(path.parts) > 1 and StudyFolder(path).manifest.is_file()
    folder = StudyFolder.existing(path.parent if is_folder else Path(results).expanduser(), str(name))
    # One that was interrupted has trials, and no summary yet.
    return Study(folder.read_summary() if folder.summary.exists() else rank_stored(folder)[0], folder.path.absolute())


class Study:
    """It also has its summary's attributes, such as `best`, `finalists` and `data`."""

    def __init__(self, summary: Summary, path: Path) -> None:
        self.summary, self.path = summary, path

    @cached_property
    def trials(self) -> DataFrame:
        """A row for each trial, as in trials.csv."""
        from bench.report.frames import trials_frame

        return trials_frame(read_trials(StudyFolder(self.path)))

    @cached_property
    def ranking(self) -> DataFrame:
        """A row for each architecture, best first, as in ranking.csv."""
        from bench.report.frames import ranking_frame

        return ranking_frame(self.summary)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "summary":
            raise AttributeError(name)
        return getattr(self.summary, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Summary.model_fields, "best", "finalists"]

    def __repr__(self) -> str:
        return study_line(self.summary)

    def _repr_html_(self) -> str:
        return study_view(self.summary, StudyFolder(self.path).report)


class Entries(list[Entry]):
    """Release 0.1.0's `ranking` is a list, so this is one. What a list cannot do, the DataFrame does."""

    _study: Study

    def __getitem__(self, key: Any) -> Any:
        is_position = isinstance(key, slice) or (hasattr(key, "__index__") and not getattr(key, "ndim", 0))
        return super().__getitem__(key) if is_position else self._study.ranking[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._study.ranking, name)

    def __repr__(self) -> str:
        return repr(self._study.ranking)

    def _repr_html_(self) -> str | None:
        return self._study.ranking._repr_html_()


class StudyResult(Summary):
    """A `Summary`, as release 0.1.0 returned, with a `Study`'s tables and views."""

    _study: Study = PrivateAttr()

    @classmethod
    def of(cls, summary: Summary, folder: StudyFolder) -> StudyResult:
        entries = Entries(summary.ranking)
        fields: dict[str, Any] = dict(summary) | {"ranking": entries}
        result = cls.model_construct(**fields)
        result._study = entries._study = Study(summary, folder.path.absolute())
        return result

    @property
    def path(self) -> Path:
        return self._study.path

    @property
    def trials(self) -> DataFrame:
        return self._study.trials

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Summary) and dict(self) == dict(other)

    def __repr__(self) -> str:
        return study_line(self)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return study_view(self, StudyFolder(self.path).report)
