"""Makes the jobs that fit, time and apply a model, with the pixels or features that each needs."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bench.config.params import Params
from bench.config.spec import BALANCE, AimSpec
from bench.data.subsets import Subsets
from bench.search.watcher import Watcher
from bench.stats.calibration import calibrate, softmax
from bench.stats.familiarity import Familiarity
from bench.stats.review import LEAST_MARGIN, margin_to_review
from bench.stats.scores import OperatingPoint
from bench.store.notes import Declined, Note, note
from bench.store.records import Latency, Trial
from bench.store.summary import DataSummary
from bench.system.errors import UserError
from bench.training.task import Rows, Task
from bench.workers.downloads import Unavailable, failed
from bench.workers.features import Features
from bench.workers.jobs import MeasureLatency, Predict, Train, Trained
from bench.workers.pool import Dispatcher, JobFailed

MIN_IMAGES_A_JOB = 64


@dataclass
class Candidate:
    """A trial's model on its way to a model folder."""

    trial: Trial
    latency: Latency
    weights: bytes
    trained_on: int
    images_seen: int
    training: Note
    seen: np.ndarray
    """The rows that the weights were trained on."""
    temperature: float = 1.0
    loss: float = math.inf
    out_of_fold: np.ndarray | None = None
    """Its like's probabilities in the finals: repeats × the search's rows × classes."""
    operating_point: OperatingPoint | None = None
    """It belongs to these weights and this temperature."""
    familiarity: Familiarity | None = None
    """So does this."""
    margin: float = LEAST_MARGIN
    """An answer that is nearer to the decision is for review."""


@dataclass(frozen=True)
class Fitting:
    subsets: Subsets
    data: DataSummary
    aim: AimSpec
    features: Features
    dispatcher: Dispatcher
    watcher: Watcher

    def prepare(self, params: Params) -> None:
        """Gets a configuration that no search chose ready to train. Raises `Declined`."""
        if extractor := params.extractor:
            try:
                self.features.complete(self.features.probe(extractor))
                self.features.complete(self.features.extract(extractor, self.subsets.search))
            except (Unavailable, JobFailed) as error:
                raise Declined(note("unusable_backbone", failed(error), backbone=extractor.backbone)) from error

    def job(self, params: Params, train: np.ndarray, validation: np.ndarray | None, seed: int, **task: Any) -> Train:
        """Decodes what the job needs. `task` sets further fields of its `Task`."""
        dataset, balance = self.subsets.dataset, BALANCE[self.aim.metric]
        rows = train if validation is None else np.concatenate([train, validation])
        plain = Task(
            train=self._labelled(train),
            validation=None if validation is None else self._labelled(validation),
            seed=seed,
            balance=balance,
            score_balance=balance,
            positive=self.subsets.positive,
        )
        return Train(
            blueprint=self.data.blueprint(params),
            task=replace(plain, **task),
            pixels=None if params.frozen_extractor else dataset.pixels(params.shape, rows, self.watcher.progress),
            features=self.features.file(params.extractor, rows) if params.extractor else None,
            backbone=None if params.frozen_extractor else self.features.checkpoint(params),
            extractor_latency_ms=1000 * self.features.latency_seconds(params.extractor) if params.extractor else 0,
            keep_weights_below=math.inf,
        )

    def _labelled(self, rows: np.ndarray) -> Rows:
        return Rows(rows, self.subsets.dataset.labels[rows], self.subsets.dataset.groups[rows])

    def latency(self, params: Params) -> Latency:
        while not self.dispatcher.is_idle:
            self.dispatcher.wait()
        job = MeasureLatency(blueprint=self.data.blueprint(params), backbone=self.features.checkpoint(params))
        return self.dispatcher.run(job)

    def candidate(self, trial: Trial, latency: Latency, trained: Trained | None, training: Note) -> Candidate:
        """With the weights of the trial's own run, or if they are not at hand, of the same training done again."""
        rows = self.subsets.split if trial.baseline else self.subsets
        train = rows.train if trial.baseline else self.subsets.training_sample(trial.train_images)
        if trained is None:
            self.watcher.progress(f"Training trial {trial.number} again", 0, 0)
            trained = self.dispatcher.run(self.job(trial.params, train, rows.validation, trial.seed))
            training = note("repeated", trial=trial.number, images=len(train))
        if trained.weights is None or trained.outcome.logits is None:
            raise UserError(f"Trial {trial.number} cannot be trained ({trained.outcome.error}): choose another.")
        seen = trained.outcome.images_seen
        model = Candidate(trial, latency, trained.weights, trial.train_images, seen, training, train)
        self.calibrate(model, trained.outcome.logits[None], rows.validation)
        return model

    def calibrate(self, model: Candidate, logits: np.ndarray, rows: np.ndarray) -> None:
        """`logits` are repeats × rows × classes, by networks that were not trained on those rows."""
        pooled, labels = np.concatenate(logits), np.tile(self.subsets.dataset.labels[rows], len(logits))
        model.temperature, _ = calibrate(pooled, labels)
        model.margin = margin_to_review(softmax(pooled, model.temperature), labels)
        _, model.loss = calibrate(pooled, labels, BALANCE[self.aim.metric])

    def probabilities(self, model: Candidate, rows: np.ndarray, deadline: float = math.inf) -> Scored:
        """In float32, by the weights that ship. Features that are late shorten the rows."""
        params, features = model.trial.params, self.features
        if not len(rows):
            return Scored(rows, np.empty((0, len(self.data.classes)), np.float32))
        if extractor := params.frozen_extractor:
            rows = features.complete(features.extract(extractor, rows, exact=True, deadline=deadline))
        logits, traits = self._outputs(model, rows)
        distances = None
        if model.familiarity:
            traits = features.file(extractor, rows, exact=True).open()[rows] if extractor else traits
            distances = model.familiarity.distances(traits)
        return Scored(rows, softmax(logits, model.temperature), distances)

    def traits(self, model: Candidate, rows: np.ndarray) -> np.ndarray:
        """Of some of the search's images."""
        if extractor := model.trial.params.frozen_extractor:
            return self.features.file(extractor, rows).open()[rows]
        return self._outputs(model, rows)[1]

    def _outputs(self, model: Candidate, rows: np.ndarray) -> list[np.ndarray]:
        params = model.trial.params
        if params.frozen_extractor:
            inputs, parts = self.features.file(params.frozen_extractor, rows, exact=True), 1
        else:
            inputs = self.subsets.dataset.pixels(params.shape, rows, self.watcher.progress)
            parts = max(1, min(self.dispatcher.pool.slots(), len(rows) // MIN_IMAGES_A_JOB))
        job = Predict(blueprint=self.data.blueprint(params), weights=model.weights, inputs=inputs, rows=rows)
        futures = [self.dispatcher.submit(replace(job, rows=part)) for part in np.array_split(rows, parts)]
        return np.hsplit(np.concatenate(list(map(self.dispatcher.result, futures))), [len(self.data.classes)])


class Scored(NamedTuple):
    rows: np.ndarray
    probabilities: np.ndarray
    unfamiliarity: np.ndarray | None = None
