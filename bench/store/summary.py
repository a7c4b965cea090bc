"""The result of a study, as `summary.json` holds it. Every report is drawn from this and the trials."""

from typing import Literal

from bench.config.params import AnyParams, Blueprint, Params
from bench.config.spec import Metric, Published
from bench.config.validation import Frozen
from bench.data.audit import Audit
from bench.stats.scores import Interval, OperatingPoint, Reviewed, TestResult
from bench.store.diagnosis import Diagnosis
from bench.store.effects import Effect
from bench.store.predecessor import Predecessor
from bench.store.records import Latency

STUDY_FORMAT = 2
EQUALLY_TRAINED = 0.9
"""Weights that were trained on this share of another's images, or more, can be compared with it."""
EQUALLY_LONG = 0.5
"""The same, for the length of two trainings from scratch."""


class Entry(Frozen):
    """One architecture, by its best trial."""

    rank: int
    architecture: str
    status: Literal["finalist", "screened"]
    """Finalists were trained again and come first. The rest are in the order of their search loss."""
    trial: int
    trials: int
    params: AnyParams
    parameter_count: int
    search_loss: float
    search_score: float
    """The metric on the validation split. It is lucky, since the trial was chosen there."""
    score: Interval | None = None
    """The metric on the out-of-fold predictions of the finals."""
    specificity: Interval | None = None
    """Under `--min-recall`, 1 minus the false alarm rate at that recall in the finals. It then ranks, not `score`."""
    finals_loss: float | None = None
    behind_best: Interval | None = None
    """The best's `ranked_by` minus this one's: paired, and simultaneous over all pairs. None for the best."""
    separable: bool | None = None
    """Whether `behind_best` excludes 0."""
    latency: Latency | None = None
    busy_latency_ms: float | None = None
    test: TestResult | None = None
    test_behind_best: Interval | None = None
    operating_point: OperatingPoint | None = None
    images_seen: int | None = None
    """In the training of the tested weights, counting each time."""

    @property
    def ranked_by(self) -> Interval | None:
        return self.specificity or self.score


class Baseline(Frozen):
    name: str
    params: AnyParams
    parameter_count: int
    not_run: str | None = None
    """Why it has no scores."""
    trial: int | None = None
    train_seconds: float | None = None
    search_score: float | None = None
    latency: Latency | None = None
    test: TestResult | None = None
    test_behind_best: Interval | None = None
    """The winner's test score minus this one's, paired."""
    operating_point: OperatingPoint | None = None
    published: Published | None = None
    """Set only when the study's data is the set that the figure was published for."""


class DataSummary(Frozen):
    source: str
    fingerprint: str
    generated: bool
    """The images were drawn by a program. Every output says so."""
    classes: list[str]
    counts: dict[str, list[int]]
    """Images a class in `train`, `validation` and `test`."""
    left_out: int
    """Training images that repeat one of the user's validation or test images."""
    channels: int
    native_size: tuple[int, int]
    mean: list[float]
    deviation: list[float]
    """Of the training split, on the 0 to 255 scale, as is `mean`."""
    audit: Audit

    @property
    def learnable(self) -> int:
        """The training and validation images."""
        return sum(self.counts["train"]) + sum(self.counts["validation"])

    def blueprint(self, params: Params) -> Blueprint:
        shared = {"channels": self.channels, "mean": self.mean, "deviation": self.deviation}
        return Blueprint.model_validate(shared | {"params": params, "classes": len(self.classes)})


class FinalsSummary(Frozen):
    images: int
    folds: int
    repeats: int


class GridCell(Frozen):
    """Means over its seeds, on the validation split."""

    params: AnyParams
    seeds: int
    score: Interval
    behind_leader: Interval | None
    """Paired, and simultaneous over all pairs of cells. None for the leader."""
    loss: float
    train_seconds: float
    latency: Latency | None
    parameter_count: int


class GridSummary(Frozen):
    axes: list[str]
    planned: int
    """Cells, each of `repeats` seeds."""
    repeats: int
    images: int
    cells: list[GridCell]
    """Those with a finished training, by falling score."""


class Run(Frozen):
    """The invocation that last trained in this study."""

    command: str
    """Repeats the run. Quoted for a shell, and free of credentials."""
    finished: str
    """ISO 8601, UTC."""
    seconds: float
    """Baselines aside."""
    seed: int
    workers: int
    device: str
    precision: str
    system: str
    versions: dict[str, str]


class Benchmark(Frozen):
    """A row of `benchmark`, for one of the study's models. Times are for a whole batch."""

    trial: int
    architecture: str
    measured: str
    """ISO 8601, UTC."""
    device: str
    runtime: str
    precision: str
    threads: int
    batch_size: int
    median_ms: float
    p95_ms: float
    images_per_second: float
    runs: int
    decoding_median_ms: float
    decoding_p95_ms: float
    decoding_images_per_second: float
    decoding_runs: int
    memory_mb: float | None
    size_mb: float
    photo: str

    @property
    def setting(self) -> tuple[str, str, int, int]:
        return self.runtime, self.precision, self.threads, self.batch_size


class Summary(Frozen):
    format_version: int = STUDY_FORMAT
    name: str
    description: str
    data: DataSummary
    metric: Metric
    positive: str | None
    tolerance: float
    """A share, as all scores are: 0.01 is one point. Intervals are at 95%."""
    space: dict[str, dict[str, list[float | str | bool]]]
    """For each searched parameter, its choices or the two ends of its range."""
    trial_counts: dict[str, int]
    """By state, baselines aside."""
    ranking: list[Entry]
    """Best first, and never empty."""
    fastest: int | None
    """The trial of the fastest finalist shown to be within the tolerance; the best's own when no faster one is."""
    finals: FinalsSummary | None
    """None when none were held, as with `--only`; then every entry is `screened`."""
    operating_point: OperatingPoint | None
    baselines: list[Baseline]
    test_uses: int
    notes: list[str]
    """Sentences that every report shows: what was left out, what the data is too scarce to show."""
    run: Run
    benchmarks: list[Benchmark] = []
    """By device, trial and setting."""
    warnings: list[str] = []
    """Those of `notes` that call for action, and so stand beside the answer."""
    wants_of_time: list[str] = []
    """Sentences on what a longer run would mend."""
    diagnosis: Diagnosis = Diagnosis()
    effects: list[Effect] = []
    """By family, the winner's first."""
    grid: GridSummary | None = None
    reviewed: Reviewed | None = None
    """What the winner's marks for review bought on the test set."""
    predecessor: Predecessor | None = None

    @property
    def best(self) -> Entry:
        return self.ranking[0]

    @property
    def finalists(self) -> list[Entry]:
        return [entry for entry in self.ranking if entry.status == "finalist"]

    @property
    def fastest_lacks_last_fit(self) -> bool:
        """Its stored weights are less trained than the winner's, so the finals do not speak for them."""
        return any(self.is_less_trained(entry) for entry in self.ranking if entry.trial == self.fastest)

    @property
    def fastest_pick(self) -> int | None:
        """`fastest`, as reports name it: not when it only falls back to a winner that another finalist outruns."""
        own, others = self.best.latency, [entry.latency for entry in self.finalists if entry.latency]
        is_outrun = own and any(other.milliseconds < own.milliseconds for other in others)
        return None if is_outrun and self.fastest == self.best.trial else self.fastest

    def is_less_trained(self, entry: Entry) -> bool:
        """Whether its tested weights had fewer images than the winner's, or from scratch far fewer epochs."""
        best = self.best
        if not (entry.test and best.test):
            return False
        are_alike = not (entry.params.extractor or best.params.extractor)
        is_briefer = entry.images_seen and best.images_seen and entry.images_seen < EQUALLY_LONG * best.images_seen
        return entry.test.trained_on < EQUALLY_TRAINED * best.test.trained_on or bool(are_alike and is_briefer)


class Picture(Frozen):
    """A small copy of one image, kept so that a report and an export need no dataset."""

    name: str
    label: str
    jpeg: str
    """Base64."""
    predicted: str | None = None
    confidence: float | None = None


class Pictures(Frozen):
    samples: list[Picture]
    """A few training images of each class."""
    mistakes: list[Picture]
    """The winner's most confident mistakes on the test set."""
    suspects: list[Picture] = []
    """The first rows of `suspects.csv`."""
