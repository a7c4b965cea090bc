"""How MLflow's UI presents a study: its table's columns and order, its first charts, and the links above them."""

import json
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID, MLFLOW_RUN_NOTE

from bench.config.params import CORE_PARAMETERS

VIEW_TAG = "mlflow.sharedViewState.trials"
VARIED_TAG = "varied_parameters"
"""Of a parent run: those in which its trials differ, as JSON, each with whether every trial has it."""
MOST_AXES = 8
_SCORES = ("val_loss", "val_accuracy", "val_precision", "val_recall", "val_f1")
_TIMING = ("train_seconds", "busy_latency_ms", "images_per_second")
_OF_FINALISTS = ("finals_score", "test_score", "idle_latency_ms")
_LINKS_START = "[Open the report]("


def publish_view(client: MlflowClient, parent: Run) -> None:
    """Brings the tags of the parent's experiment up to date. A description that the user wrote stays."""
    experiment = parent.info.experiment_id
    stored, page = client.get_experiment(experiment).tags, f"#/experiments/{experiment}/runs/{parent.info.run_id}"
    # In the form that the UI's own Save view gives it.
    view = {"name": "Trials by validation loss", "createdAt": parent.info.start_time}
    tags = {VIEW_TAG: json.dumps(view | {"state": json.dumps(view_state(parent))})}
    if stored.get(MLFLOW_RUN_NOTE, _LINKS_START).startswith(_LINKS_START):
        tags[MLFLOW_RUN_NOTE] = f"{_LINKS_START}{page}/artifacts/report.html) · [The study's parent run]({page})"
    for key, value in tags.items():
        if stored.get(key) != value:
            client.set_experiment_tag(experiment, key, value)


def view_state(parent: Run) -> dict[str, Any]:
    applies_to_all = json.loads(parent.data.tags.get(VARIED_TAG, "{}"))
    varied = [name for name in applies_to_all if name not in CORE_PARAMETERS]
    groups = [
        ("metrics", _SCORES),
        ("params", CORE_PARAMETERS),
        ("metrics", _TIMING),
        ("tags", ["device"]),
        ("metrics", _OF_FINALISTS),
        ("tags", ["standing", "state"]),
        ("params", varied),
    ]
    widths = {f"{kind}.`{name}`": _width(name) for kind, names in groups for name in names}
    # A run's date is of little use here, but its column cannot be hidden. This leaves the status icon.
    pinned = {"attributes.`Run Name`": 270, "runDateAndNestInfo": 40}
    return {
        "searchFilter": f"tags.`{MLFLOW_PARENT_RUN_ID}` = '{parent.info.run_id}'",
        "orderByKey": "metrics.`val_loss`",
        "orderByAsc": True,
        "selectedColumns": list(widths),
        "columnOrder": [*pinned, *widths],
        "columnWidths": pinned | widths | {"tags.`device`": 170},
        "isAccordionReordered": True,
        "runsHiddenMode": "SHOW_ALL",
        # An axis would hide the trials that have no value on it.
        **_charts([*CORE_PARAMETERS, *filter(applies_to_all.get, varied)][:MOST_AXES]),
    }


def _width(title: str) -> int:
    """In pixels, with room for the arrow of the sorted column."""
    return max(84, 6 * len(title) + 36)


def _charts(axes: list[str]) -> dict[str, Any]:
    # The axes' titles overprint unless the parallel coordinates have a row to themselves.
    sections: dict[str, list[dict[str, Any]]] = {
        "Parameters": [{"type": "PARALLEL", "selectedParams": axes, "selectedMetrics": ["val_f1"]}],
        "Score against cost": [_scatter("busy_latency_ms", "val_f1"), _scatter("train_seconds", "val_f1")],
    }
    return {
        "compareRunSections": [
            {"uuid": name, "name": name, "display": True, "isReordered": True, "columns": len(charts)}
            for name, charts in sections.items()
        ],
        "compareRunCharts": [
            {"uuid": f"{name} {index}", "metricSectionId": name, "deleted": False, **chart}
            for name, charts in sections.items()
            for index, chart in enumerate(charts)
        ],
    }


def _scatter(x: str, y: str) -> dict[str, Any]:
    return {"type": "SCATTER", "xaxis": {"key": x, "type": "METRIC"}, "yaxis": {"key": y, "type": "METRIC"}}
