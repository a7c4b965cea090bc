"""The page that `ui` links to. It stores what MLflow's UI keeps in the browser alone, and goes on to the UI.

A saved view that is opened by its link is lost on Back and on reload. The browser's own view of an experiment is
not, so the study's view is made that one.
"""

import json
from typing import Any

_PAGE = """<!doctype html><script>
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
// The charts draw only the runs that the table has loaded.
localStorage["runs_page.page_size_v0"] ??= "500";
for (const [experiment, view] of Object.entries(VIEWS)) {
  // What the user changes stays, until the study's view itself changes.
  if (localStorage.getItem(`bench.view.${experiment}`) === view) continue;
  localStorage.setItem(`MLflowLocalStorage-1.1-ExperimentPage-["${experiment}"]-ReactComponentState`, view);
  localStorage.setItem(`bench.view.${experiment}`, view);
}
location.replace("/" + location.hash);
</script>"""


def start_page(views: dict[str, dict[str, Any]]) -> str:
    """`views` are by experiment."""
    stored = json.dumps({experiment: json.dumps(view) for experiment, view in views.items()})
    return _PAGE.replace("VIEWS", stored.replace("<", "\\u003c"))
