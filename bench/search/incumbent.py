"""The winner that a study has stored. It goes only when it is beaten on the same evidence, or a limit rules it out."""

import time
from contextlib import suppress
from typing import NamedTuple

import safetensors.numpy

from bench.config.params import Extractor
from bench.config.spec import AimSpec
from bench.families import FAMILIES
from bench.search.fitting import Candidate, Fitting
from bench.search.leaders import Leaders
from bench.store.model_folder import ModelDescription, read_description
from bench.store.notes import Declined, note
from bench.store.outcome import Outcome
from bench.store.records import Latency, Trial
from bench.store.study_folder import StudyFolder
from bench.store.weights import read_weights
from bench.system.errors import UserError
from bench.workers.downloads import Unavailable
from bench.workers.pool import JobFailed


class WinnerStays(Declined):
    """It cannot be challenged in this run."""


class Incumbent(NamedTuple):
    trial: Trial
    description: ModelDescription
    rivals: int | None
    """Those that it beat in its finals; None if it had none, or their record is lost."""
    latency: Latency | None
    """If it was measured on this device."""


def find_incumbent(
    folder: StudyFolder, trials: list[Trial], outcome: Outcome | None, aim: AimSpec, device: str
) -> Incumbent | None:
    if not folder.best.exists():
        return None
    description = read_description(folder.best)
    trial = next(trial for trial in trials if trial.number == description.trial)
    latency = description.latency if description.latency and description.latency.device == device else None
    if description.parameter_count > aim.most_parameters or not Leaders(aim).allows(trial):
        return None
    if latency and not aim.admits(latency.milliseconds, latency.megabytes):
        return None
    return Incumbent(trial, description, len(outcome.contenders) - 1 if outcome and outcome.finals else None, latency)


def fetch_features(fitting: Fitting, extractor: Extractor, deadline: float) -> None:
    """Before any trial, since no finals can be held without them. What there is time for stays in the cache."""
    features, halfway = fitting.features, (time.time() + deadline) / 2
    with suppress(Unavailable, JobFailed):
        for _ in features.probe(extractor):
            if time.time() > halfway:
                return
            fitting.dispatcher.wait()
        features.complete(features.extract(extractor, fitting.subsets.search, deadline=halfway))


def follows_aim(description: ModelDescription, aim: AimSpec) -> bool:
    """Whether a stored model decides by the rule that this run asks for."""
    point = description.operating_point
    return not description.test_ignores_threshold and (point and point.min_recall) == aim.min_recall


def adopt_longer_training(model: Candidate, folder: StudyFolder, aim: AimSpec) -> None:
    """A short run that continues a long one must not trade a finalist's weights for less trained ones."""
    home, params = folder.kept_model(model.trial.number), model.trial.params
    try:
        kept, weights = read_description(home), read_weights(home)
        seen = folder.read_seen(model.trial.number) if aim.min_recall else model.seen
    except UserError:
        return
    # A new threshold needs images that the weights have not seen, and these may have seen all.
    if kept.test and kept.images_seen > model.images_seen and (not aim.min_recall or follows_aim(kept, aim)):
        model.weights = safetensors.numpy.save(FAMILIES[params.family].fitted_weights(params, weights))
        model.trial = model.trial.changed(params=kept.blueprint.params)
        model.training = note("stored", sentence=kept.training)
        model.trained_on, model.images_seen = kept.test.trained_on, kept.images_seen
        if aim.min_recall:
            model.temperature, model.operating_point, model.seen = kept.temperature, kept.operating_point, seen
