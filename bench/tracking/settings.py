"""MLflow's settings, which it reads from the environment: apply them before importing it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_FIXED = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # A uv project in the working folder is the user's, and says nothing about the model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    # A blind retry can create a run twice. The writer looks at what arrived before it tries again.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    # NumPy's idle threads would spin on the cores that train.
    "OPENBLAS_NUM_THREADS": "1",
}
_DEFAULTS = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "15", "MLFLOW_ARTIFACT_UPLOAD_DOWNLOAD_TIMEOUT": "600"}


def apply_settings() -> None:
    os.environ.update({**_DEFAULTS, **os.environ, **_FIXED})


@contextmanager
def uploading() -> Iterator[None]:
    """A server answers an upload only once it has stored it, yet MLflow gives it the time of any other request."""
    name, usual = "MLFLOW_HTTP_REQUEST_TIMEOUT", {**_DEFAULTS, **os.environ}
    os.environ[name] = max(usual[name], usual["MLFLOW_ARTIFACT_UPLOAD_DOWNLOAD_TIMEOUT"], key=float)
    try:
        yield
    finally:
        os.environ[name] = usual[name]
