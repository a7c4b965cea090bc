"""The winner that a study has stored. It goes only when it is beaten on the same evidence, or a limit rules it out."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass

import safetensors.numpy

from bench.errors import UserError
from bench.export.bundle import WEIGHTS_FILE, ModelDescription, read_description
from bench.records import Latency, Trial
from bench.search.checkpoints import Unavailable
from bench.search.features import Extractor
from bench.search.finals import Model
from bench.search.leaders import Leaders
from bench.search.outcome import Outcome
from bench.search.workbench import Workbench
from bench.search.workers.pool import JobFailed
from bench.space import ends_or_choices
from bench.study_folder import StudyFolder


class WinnerStays(Exception):
    """The message says why it cannot be challenged in this run, and what would help."""


@dataclass(frozen=True)
class Incumbent:
    trial: Trial
    description: ModelDescription
    rivals: int | None
    """Those that it beat in its finals; None if it had none, or their record is lost."""
    latency: dict[int, Latency]
    """By its number, if it was measured on this device."""

    @classmethod
    def find(
        cls, bench: Workbench, folder: StudyFolder, trials: list[Trial], outcome: Outcome | None
    ) -> "Incumbent | None":
        if not folder.best.exists():
            return None
        description = read_description(folder.best)
        trial = next(trial for trial in trials if trial.number == description.trial)
        latency = description.latency
        known = {trial.number: latency} if latency and latency.device == bench.manifest.run.device else {}
        is_slow = any(one.milliseconds > (bench.aim.max_latency_ms or math.inf) for one in known.values())
        if is_slow or not Leaders(bench.aim).allows(trial):
            return None
        return cls(trial, description, len(outcome.contenders) - 1 if outcome and outcome.finals else None, known)

    def fetch_features(self, bench: Workbench) -> None:
        """Before any trial, since no finals can be held without them. What there is time for stays in the cache."""
        params, features, halfway = self.trial.params, bench.features, (time.time() + bench.budget.deadline) / 2
        if params.family != "pretrained":
            return
        sizes = [int(size) for size in ends_or_choices(bench.manifest.spaces["pretrained"]["image_size"])]
        with suppress(Unavailable, JobFailed):
            for _ in features.probe(params.backbone, sizes):
                if time.time() > halfway:
                    return
                bench.dispatcher.wait()
            features.complete(features.extract(Extractor.of(params), bench.search_rows, deadline=halfway))


def follows_aim(description: ModelDescription, bench: Workbench) -> bool:
    """Whether a stored model decides by the rule that this run asks for."""
    point = description.operating_point
    return not description.test_ignores_threshold and (point and point.min_recall) == bench.aim.min_recall


def adopt_longer_training(bench: Workbench, model: Model, folder: StudyFolder) -> None:
    """A short run that continues a long one must not trade a finalist's weights for less trained ones."""
    home = folder.kept_model(model.trial.number)
    try:
        kept = read_description(home)
        weights = safetensors.numpy.load_file(home / WEIGHTS_FILE)
    except (UserError, OSError, safetensors.SafetensorError):
        return
    # A new threshold needs images that the weights have not seen, and these may have seen all.
    if not (kept.test and kept.images_seen > model.images_seen) or (
        bench.aim.min_recall and not follows_aim(kept, bench)
    ):
        return
    if model.trial.params.uses_frozen_features:
        weights = {name.removeprefix("head."): value for name, value in weights.items() if name.startswith("head.")}
    model.weights, model.training = safetensors.numpy.save(weights), kept.training
    model.trained_on, model.images_seen = kept.test.trained_on, kept.images_seen
    if bench.aim.min_recall:
        model.temperature, model.operating_point = kept.temperature, kept.operating_point
