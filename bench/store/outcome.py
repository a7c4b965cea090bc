"""The evidence from the end of a study, kept so that it can be ranked again without training."""

from bench.config.validation import Frozen
from bench.stats.scores import OperatingPoint, Reviewed
from bench.store.diagnosis import Diagnosis
from bench.store.notes import Note
from bench.store.predecessor import Predecessor
from bench.store.records import Latency
from bench.store.study_folder import RUN_AGAIN, StudyFolder, read_stored
from bench.store.summary import Baseline
from bench.system.atomic import write_atomically


class Tested(Frozen):
    positions: list[int]
    """In the test split."""
    predicted: list[int]
    loss: float
    trained_on: int


class Contender(Frozen):
    trial: int
    latency: Latency
    test: Tested
    predicted: list[list[int]] = []
    """Out of fold: repeats × images."""
    loss: float | None = None
    confidences: list[list[float]] = []
    """The same, in the positive class, under `--min-recall`."""
    operating_point: OperatingPoint | None = None
    parameter_count: int | None = None
    images_seen: int | None = None


class Images(Frozen):
    labels: list[int]
    groups: list[int]
    folds: list[list[int]] | None = None
    """Repeats × images."""
    rounds: dict[int, int] = {}
    """By trial, the epochs of each of its folds."""


class GridRecord(Frozen):
    axes: list[str]
    cells: int
    repeats: int
    validation: Images
    latencies: dict[str, Latency]
    """By architecture."""


class BaselineRecord(Baseline):
    reason: Note | None = None
    """Why it has no scores, unless `not_run` has the error of its trial."""


class Outcome(Frozen):
    contenders: list[Contender]
    """The winner first."""
    finals: Images | None
    test: Images
    operating_point: OperatingPoint | None
    notes: list[Note | str]
    """Format version 1 has sentences."""
    baselines: list[BaselineRecord] = []
    """Without their scores, which each one's own file holds."""
    stayed: Note | None = None
    """Why the last run's trials could not challenge the winner."""
    diagnosis: Diagnosis = Diagnosis()
    grid: GridRecord | None = None
    reviewed: Reviewed | None = None
    """Of the winner."""
    predecessor: Predecessor | None = None

    @classmethod
    def read(cls, folder: StudyFolder) -> Outcome | None:
        return read_stored(folder.outcome, cls, RUN_AGAIN) if folder.outcome.exists() else None

    def write(self, folder: StudyFolder) -> None:
        write_atomically(folder.outcome, self.model_dump_json())
