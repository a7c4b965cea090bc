"""What every stage of a study works with: the data, the workers, the budget, and the making of jobs."""

import math
import time
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import numpy as np

from bench.array_file import ArrayFile
from bench.data.dataset import Dataset
from bench.data.split import Split, hold_back, stratified_sample
from bench.models.blueprint import Blueprint, Size, cnn_size, head_size
from bench.params import Params
from bench.records import Trial
from bench.report.calibration import BALANCE
from bench.report.thresholds import positives_needed
from bench.search.budget import Budget
from bench.search.cost import FORWARD_SHARE, CostModel
from bench.search.features import Extractor, Features
from bench.search.jobs import Train
from bench.search.manifest import Manifest
from bench.search.workers.pool import Dispatcher, JobFailed, Pool
from bench.training.task import Rows, Task
from bench.watcher import Watcher

MIN_TEST_IMAGES = 400
HELD_BACK_SHARE, MOST_HELD_BACK = 0.25, 300
"""Of the positive images and of the others, each, unless the promised recall needs more positive ones."""
NO_ROWS = np.empty(0, np.int64)


class Workbench:
    def __init__(
        self,
        manifest: Manifest,
        dataset: Dataset,
        split: Split,
        pool: Pool,
        budget: Budget,
        costs: CostModel,
        watcher: Watcher,
    ) -> None:
        self.manifest, self.dataset, self.split, self.budget, self.watcher = manifest, dataset, split, budget, watcher
        self.aim, self.seed = manifest.aim, manifest.run.seed
        self.positive = None if self.aim.positive is None else dataset.classes.index(self.aim.positive)
        self.balance = BALANCE[self.aim.metric]
        self.dispatcher = Dispatcher(pool)
        self.features = Features(dataset, self.dispatcher, budget, manifest.run.precision, watcher.progress)
        self.costs = costs
        self.notes: list[str] = []
        self.train_rows = self.sample(split.train, manifest.search_images[0])
        self.validation_rows = self.sample(split.validation, manifest.search_images[1])
        self.search_rows = np.union1d(self.train_rows, self.validation_rows)
        self.all_rows = np.union1d(split.train, split.validation)
        """Everything but the test split."""
        self.least_test_rows = self.sample(split.test, MIN_TEST_IMAGES)
        self.held_back = self.threshold_rows(seen=NO_ROWS)
        """Kept out of the last fit, under `--min-recall`."""
        self.incumbent: Trial | None = None
        """The stored winner, which the finals must include."""

    @property
    def workers(self) -> int:
        return max(1, self.dispatcher.pool.slots())

    def note(self, text: str) -> None:
        """Says it now, and in the report."""
        self.notes.append(text)
        self.watcher.say(text)

    def sample(self, rows: np.ndarray, count: int) -> np.ndarray:
        return rows if count >= len(rows) else stratified_sample(self.dataset, rows, count, self.seed)

    def threshold_rows(self, seen: np.ndarray) -> np.ndarray:
        """Where to set the threshold of weights that were trained on `seen`: images in groups new to them."""
        if not self.aim.min_recall:
            return NO_ROWS
        labels, groups, rows = self.dataset.labels, self.dataset.groups, self.all_rows
        counts, needed = np.bincount(labels[rows]), positives_needed(self.aim.min_recall)
        share = min(HELD_BACK_SHARE, MOST_HELD_BACK / int(len(rows) - counts[self.positive]))
        wanted = np.ceil(share * counts)
        wanted[self.positive] = max(needed, min(HELD_BACK_SHARE * counts[self.positive], MOST_HELD_BACK))
        return hold_back(self.dataset, rows[~np.isin(groups[rows], groups[seen])], wanted, counts // 2, self.seed)

    def blueprint(self, params: Params) -> Blueprint:
        data = self.manifest.data
        return Blueprint(
            params=params, channels=data.channels, classes=len(data.classes), mean=data.mean, deviation=data.deviation
        )

    def checkpoint(self, params: Params) -> ArrayFile | None:
        return self.features.download(params.backbone).result() if params.family == "pretrained" else None

    def trained_size(self, params: Params) -> Size:
        """Of the whole cnn, or of the head over a backbone."""
        classes = len(self.dataset.classes)
        if params.family == "cnn":
            return cnn_size(params, self.dataset.channels, classes)
        return head_size(params, self.features.probes[params.backbone].features, classes)

    def parameter_count(self, params: Params) -> int:
        backbone = self.features.probes[params.backbone].parameters if params.family == "pretrained" else 0
        return backbone + self.trained_size(params).parameters

    def training_seconds(self, params: Params, train: int, validation: int = 0) -> float:
        """Predicted, on one core, once the pixels or features are there."""
        if not params.fine_tune:
            return self.costs.training(params, self.trained_size(params), train, validation)
        forward = self.features.image_seconds(Extractor.of(params))
        return 1 + params.epochs * forward * (1.2 * train / FORWARD_SHARE + validation)

    def seconds_like(self, trial: Trial, train: int, validation: int = 0) -> float:
        """The same for a trial that has run, whose own time is the best guide."""
        params = trial.params.model_copy(update={"epochs": len(trial.history)})
        seconds = self.training_seconds(params, train, validation)
        timing = trial.timing
        if self.budget.uses_clock and timing and timing.train_seconds and timing.device == self.manifest.run.device:
            seconds *= timing.train_seconds / self.training_seconds(params, *self.manifest.search_images)
        return seconds

    def train_job(
        self, params: Params, train: np.ndarray, validation: np.ndarray | None, seed: int, **task: Any
    ) -> Train:
        """Decodes what the job needs. `task` sets further fields of its `Task`."""
        labels = self.dataset.labels
        rows = train if validation is None else np.concatenate([train, validation])
        frozen = params.uses_frozen_features
        plain = Task(
            train=Rows(train, labels[train]),
            validation=None if validation is None else Rows(validation, labels[validation]),
            seed=seed,
            balance=self.balance,
            score_balance=self.balance,
            positive=self.positive,
        )
        return Train(
            blueprint=self.blueprint(params),
            task=replace(plain, **task),
            pixels=None if frozen else self.dataset.pixels(params.image_size, rows, self.watcher.progress),
            features=self.features.file(Extractor.of(params), rows) if params.family == "pretrained" else None,
            backbone=None if frozen else self.checkpoint(params),
            keep_weights_below=math.inf,
        )

    def record(self, number: int, job: Train, future: Future, started: float, baseline: str | None = None) -> Trial:
        """The trial that a finished job was."""
        params = job.blueprint.params
        try:
            outcome, timing = future.result().outcome, future.result().timing
            if timing.busy_latency_ms is not None and params.uses_frozen_features:
                backbone = 1000 * self.features.latency_seconds(Extractor.of(params))
                timing = timing.model_copy(update={"busy_latency_ms": timing.busy_latency_ms + backbone})
            result = {"history": outcome.history, "scores": outcome.scores, "timing": timing}
            result |= {"state": outcome.state, "error": outcome.error}
        except JobFailed as error:
            result = {"state": "failed", "error": str(error)}
        return Trial(
            number=number,
            baseline=baseline,
            params=params,
            seed=job.task.seed,
            parameter_count=self.parameter_count(params),
            train_images=len(job.task.train.rows),
            started=started,
            ended=time.time(),
            **result,
        )
