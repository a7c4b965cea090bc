"""The names, parameters, metrics and tags that stand for a study's records in MLflow."""

import re
from collections.abc import Mapping
from datetime import datetime

from mlflow.entities import Metric, Param, RunTag
from mlflow.utils.validation import MAX_ENTITY_KEY_LENGTH, MAX_TAG_VAL_LENGTH

from bench.stats.scores import Scores
from bench.store.records import State, Trial
from bench.store.summary import Baseline, Benchmark, Entry, Summary

STATUSES: dict[State, str] = {"complete": "FINISHED", "pruned": "KILLED", "cut_off": "KILLED", "failed": "FAILED"}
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


def trial_params(trial: Trial) -> list[Param]:
    values = trial.params.in_effect | {"seed": trial.seed, "train_images": trial.train_images}
    values["promoted_from"] = "" if trial.promoted_from is None else trial.promoted_from
    return [Param(name, str(value)) for name, value in values.items() if value != ""]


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
    values: dict[str, float | None] = {"idle_latency_ms": result.latency.milliseconds if result.latency else None}
    intervals = {}
    if test := result.test:
        values |= _scores("test", test.scores) | {"test_errors": test.errors}
        intervals["test_score"] = test.score
    if isinstance(result, Entry) and result.score:
        values["finals_loss"] = result.finals_loss
        intervals["finals_score"] = result.score
        if result.specificity:
            intervals["finals_specificity"] = result.specificity
    for name, interval in intervals.items():
        values |= {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high}
    return _as_metrics(values, datetime.fromisoformat(summary.run.finished).timestamp(), summary.test_uses)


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


def _scores(prefix: str, scores: Scores | None) -> dict[str, float | None]:
    return {f"{prefix}_{name}": value for name, value in scores or ()}


def _as_metrics(values: Numbers, time: float, step: int = 0) -> list[Metric]:
    return [Metric(key, value, milliseconds(time), step) for key, value in values.items() if value is not None]
