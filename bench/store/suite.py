"""What a suite keeps: how far it has come, and the evidence of its table."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from bench.config.params import AnyParams
from bench.config.spec import AimSpec
from bench.config.validation import Frozen
from bench.store.outcome import Images
from bench.store.records import Latency
from bench.store.study_folder import read_stored
from bench.store.summary import STUDY_FORMAT, DataSummary
from bench.system.atomic import write_atomically

Gap = Literal["failed", "no_time", "over_limits"]


class Nominee(Frozen):
    """An architecture that leads in some study: a row of the table."""

    name: str
    """Without what each dataset decides."""
    group: str
    """Its backbone, or else its family."""
    params: AnyParams
    """Its best trial's, with the most rounds that it gains from."""
    leads_in: list[str]
    wins_in: list[str]


class Attempt(Frozen):
    """A nominee on a dataset: a cell of the table."""

    params: AnyParams
    """If it was measured, with the mean rounds of its runs."""
    gap: Gap | None = None
    """Why it has no answers."""
    reason: str = ""
    latency: Latency | None = None
    answers: list[list[int | float]] = []
    """Out of fold, repeats × images: classes, or under `--min-recall` confidences in the positive one."""
    train_seconds: float | None = None
    """The mean of its runs."""


class TableColumn(Frozen):
    """All nominees on one dataset, on the same terms: a column of the table."""

    studies: list[str]
    """Several, if they have the same data. The first gives the aim."""
    basis: str
    """Identifies what was to be measured."""
    data: DataSummary
    aim: AimSpec
    device: str
    core_seconds: float
    """That it was given."""
    allowance: float | None
    """The core-seconds of one run: on the clock, or else nominal. None if nothing ran, as is `images`."""
    uses_clock: bool
    images: Images | None
    attempts: list[Attempt]
    """In the order of the nominees."""

    @property
    def name(self) -> str:
        return " + ".join(self.studies)

    @property
    def holes(self) -> int:
        """Those that another run might fill."""
        return sum(attempt.gap in ("failed", "no_time") for attempt in self.attempts)


class SuiteRecord(Frozen):
    format_version: int = STUDY_FORMAT
    command: str
    unfinished: str | None = None
    """Identifies the request that is under way, or was interrupted."""
    searched: dict[str, str] = {}
    """When each study that this request has run ended."""
    nominated_from: dict[str, str] = {}
    """The same, of the runs that the nominees come from."""
    nominees: list[Nominee] = []
    columns: list[TableColumn] = []

    @classmethod
    def read(cls, results: Path, studies: Iterable[str]) -> SuiteRecord | None:
        file = _file(results, studies)
        return read_stored(file, cls, "the suite's own command measures it again") if file.exists() else None

    def write(self, results: Path, studies: Iterable[str]) -> None:
        write_atomically(_file(results, studies), self.model_dump_json())


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _file(results: Path, studies: Iterable[str]) -> Path:
    return results / ".suites" / f"{digest(*sorted(studies))}.json"
