"""The view that MLflow's UI offers for each study: its table's columns and order, and its first charts."""

import json

from bench.config.params import CORE_PARAMETERS

KEY = "trials"
TAG = f"mlflow.sharedViewState.{KEY}"
_METRICS = ("val_loss", "val_accuracy", "finals_score", "test_score", "idle_latency_ms")
_SECTION = "search"


def saved_view(parent_run_id: str, created_ms: int) -> str:
    """The value of the experiment's tag, in the form that the UI's own Save view gives it."""
    columns = [
        *(f"metrics.`{name}`" for name in _METRICS),
        *(f"params.`{name}`" for name in CORE_PARAMETERS),
        "tags.`standing`",
        "tags.`state`",
    ]
    charts: list[dict[str, object]] = [
        {"type": "PARALLEL", "selectedParams": CORE_PARAMETERS, "selectedMetrics": ["val_loss"]},
        _scatter("busy_latency_ms", "val_accuracy"),
        _scatter("parameter_count", "val_loss"),
    ]
    state = {
        "searchFilter": f"tags.`mlflow.parentRunId` = '{parent_run_id}'",
        "orderByKey": "metrics.`val_loss`",
        "orderByAsc": True,
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": {"metrics.`idle_latency_ms`": 125},
        "isAccordionReordered": True,
        "runsHiddenMode": "SHOW_ALL",
        "compareRunSections": [{"uuid": _SECTION, "name": "Search", "display": True, "isReordered": True}],
        "compareRunCharts": [
            {"uuid": f"{_SECTION}-{index}", "metricSectionId": _SECTION, "deleted": False, **chart}
            for index, chart in enumerate(charts)
        ],
    }
    return json.dumps({"name": "Trials by validation loss", "createdAt": created_ms, "state": json.dumps(state)})


def _scatter(x: str, y: str) -> dict[str, object]:
    axes = {"xaxis": {"key": x, "type": "METRIC"}, "yaxis": {"key": y, "type": "METRIC"}}
    return {"type": "SCATTER", "runsCountToCompare": 100, **axes}
