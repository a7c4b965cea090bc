"""The names, parameters, metrics and tags that stand for a study's records in MLflow."""

import re
from collections.abc import Mapping
from datetime import datetime

from mlflow.entities import Metric, Param, RunTag
from mlflow.utils.validation import MAX_ENTITY_KEY_LENGTH, MAX_PARAM_VAL_LENGTH, MAX_TAG_VAL_LENGTH

from bench.config.params import CORE_PARAMETERS, Params
from bench.stats.scores import Interval, Scores, TestResult
from bench.store.model_folder import ModelDescription
from bench.store.records import Latency, State, Trial
from bench.store.summary import Baseline, Benchmark, Entry, Summary

STATUSES: dict[State, str] = {"complete": "FINISHED", "pruned": "KILLED", "cut_off": "KILLED", "failed": "FAILED"}
OF_THE_RUN = ("seed", "train_images", "promoted_from")
"""Parameters of a trial that say nothing of its model."""
Numbers = Mapping[str, float | None]


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def as_tags(tags: Mapping[str, str]) -> list[RunTag]:
    return [RunTag(plain_name(key), value[:MAX_TAG_VAL_LENGTH]) for key, value in tags.items()]


def plain_name(text: str) -> str:
    """Text that MLflow takes as a key or as a model's name, on every system."""
    return re.sub(r"[^\w. -]|\.(?=\.)|^\.", "_", text)[:MAX_ENTITY_KEY_LENGTH].strip() or "_"


def trial_name(trial: Trial) -> str:
    name = f"baseline {trial.baseline}" if trial.baseline else f"#{trial.number} {trial.params.architecture}"
    suffix = "" if trial.state == "complete" else f" ({trial.state.replace('_', ' ')})"
    return name[:200] + suffix


def trial_tags(trial: Trial) -> dict[str, str]:
    tags = {
        "trial": str(trial.number),
        "kind": "baseline" if trial.baseline else "trial",
        "state": trial.state,
        "architecture": trial.params.architecture,
    }
    if timing := trial.timing:
        tags |= {"device": timing.device, "precision": timing.precision, "threads": str(timing.threads)}
    if trial.error:
        tags["error"] = trial.error[:MAX_TAG_VAL_LENGTH]
    return tags


def as_params(values: Mapping[str, str]) -> list[Param]:
    return [Param(name, value) for name, value in values.items()]


def model_params(params: Params) -> dict[str, str]:
    # A model that is solved has no dense layers and no epochs. As numbers, these keep it in the parallel coordinates.
    values = dict.fromkeys(CORE_PARAMETERS if params.is_closed_form else (), 0) | params.in_effect
    return {plain_name(name): str(value)[:MAX_PARAM_VAL_LENGTH] for name, value in values.items() if value != ""}


def trial_params(trial: Trial) -> dict[str, str]:
    values = {name: getattr(trial, name) for name in OF_THE_RUN}
    return model_params(trial.params) | {name: str(value) for name, value in values.items() if value is not None}


def trial_metrics(trial: Trial) -> list[Metric]:
    """The timestamps come from the trial, so MLflow drops these as repeats when they are sent again."""
    final = {"parameter_count": trial.parameter_count, "epochs_trained": len(trial.history)}
    timing = trial.timing.model_dump(exclude={"device", "precision", "threads"}) if trial.timing else {}
    # The UI's comparison plots a run's first metric.
    metrics = _as_metrics(_scores("val", trial.scores) | final | timing, trial.ended)
    for done, epoch in enumerate(trial.history, 1):
        values = {"epoch/train_loss": epoch.train_loss, "epoch/learning_rate": epoch.learning_rate}
        ended = trial.started + (trial.ended - trial.started) * done / len(trial.history)
        metrics += _as_metrics(values | _scores("epoch/val", epoch.validation), ended, epoch.number)
    return metrics


def result_metrics(result: Entry | Baseline, summary: Summary) -> list[Metric]:
    """What the end of a study adds to a finalist or a baseline. A continued study's values replace the earlier."""
    values = _of_weights(result.test, result.latency)
    if isinstance(result, Entry) and result.score:
        values |= _interval("finals_score", result.score) | _interval("finals_specificity", result.specificity)
        values["finals_loss"] = result.finals_loss
    return _as_metrics(values, datetime.fromisoformat(summary.run.finished).timestamp(), summary.test_uses)


def model_metrics(description: ModelDescription, model_id: str, summary: Summary) -> list[Metric]:
    """Only what was measured on these weights: the search and the finals scored others."""
    values = _of_weights(description.test, description.latency)
    time = milliseconds(datetime.fromisoformat(summary.run.finished).timestamp())
    return [Metric(key, value, time, summary.test_uses, model_id) for key, value in values.items() if value is not None]


def benchmark_metrics(benchmark: Benchmark) -> list[Metric]:
    runtime, precision, threads, batch_size = benchmark.setting
    setting = f"{plain_name(runtime)}/{precision}/threads_{threads}/batch_{batch_size}"
    values = {f"{setting}/{name}": value for name, value in benchmark if name.endswith(("_ms", "_second", "_mb"))}
    return _as_metrics(values, datetime.fromisoformat(benchmark.measured).timestamp())


def standing(entry: Entry, summary: Summary) -> str:
    if entry.trial == summary.best.trial:
        return "best"
    return "fastest" if entry.trial == summary.fastest_pick else "finalist"


def study_tags(summary: Summary) -> dict[str, str]:
    return {
        "architecture": summary.best.architecture,
        "best_trial": str(summary.best.trial),
        "metric": summary.metric,
        "data": summary.data.source,
        "generated_data": str(summary.data.generated),
        "fingerprint": summary.data.fingerprint,
        "command": summary.run.command,
        "device": summary.run.device,
        "system": summary.run.system,
        **{f"version.{library}": version for library, version in summary.run.versions.items()},
    }


def _of_weights(test: TestResult | None, latency: Latency | None) -> dict[str, float | None]:
    values: dict[str, float | None] = {"idle_latency_ms": latency.milliseconds if latency else None}
    if test:
        values |= _scores("test", test.scores) | _interval("test_score", test.score) | {"test_errors": test.errors}
    return values


def _interval(name: str, interval: Interval | None) -> dict[str, float | None]:
    return {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high} if interval else {}


def _scores(prefix: str, scores: Scores | None) -> dict[str, float | None]:
    return {f"{prefix}_{name}": value for name, value in scores or ()}


def _as_metrics(values: Numbers, time: float, step: int = 0) -> list[Metric]:
    return [Metric(key, value, milliseconds(time), step) for key, value in values.items() if value is not None]
