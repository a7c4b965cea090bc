"""Logs a study's winner as a model from code, and registers it under the alias `champion`."""

import hashlib
import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.entities import LoggedModel, LoggedModelOutput, LoggedModelStatus
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.utils.mlflow_tags import MLFLOW_MODEL_VERSIONS
from pydantic_core import to_json

from bench.predict.runtime import ONNX_FILE
from bench.store.model_folder import DESCRIPTION_FILE, WEIGHTS_FILE, ModelDescription, read_description
from bench.store.summary import Summary
from bench.store.weights import link_or_copy
from bench.tracking.local_files import sharing_weights
from bench.tracking.run_contents import model_metrics, model_params, plain_name
from bench.tracking.settings import uploading
from bench.tracking.study_runs import StudyRuns

ALIAS = "champion"
REQUIREMENTS = (
    "filelock",
    "joblib",
    "mlflow",
    "numpy",
    "onnxruntime",
    "pandas",
    "pillow",
    "pillow-heif",
    "platformdirs",
    "psutil",
    "pydantic",
    "safetensors",
    "timm",
    "torch",
    "torchvision",
)
_SERVED_MODEL = Path(__file__).with_name("served_model.py")
_PACKAGE = Path(__file__).parents[1]


def register_champion(runs: StudyRuns, summary: Summary, folder: Path) -> None:
    if not folder.is_dir():
        return
    client, name, description = runs.client, plain_name(summary.name), read_description(folder)
    digest = _digest(folder)
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    same = [found for found in client.search_model_versions(f"tags.digest = '{digest}'") if found.name == name]
    if not same:
        run_id = runs.run_of(description.trial)
        model_id = _log_model(runs, run_id, folder, description, digest)
        tags = {"digest": digest, "architecture": description.architecture, "fingerprint": description.fingerprint}
        source = f"models:/{model_id}"
        same = [client.create_model_version(name, source, run_id, tags, None, description.training, model_id=model_id)]
    for logged in _logged_models(runs, digest):
        if MLFLOW_MODEL_VERSIONS not in logged.tags:  # Without it, the model's page says "Not registered".
            versions = json.dumps([{"name": name, "version": same[0].version}])
            client.set_logged_model_tags(logged.model_id, {MLFLOW_MODEL_VERSIONS: versions})
        if not logged.metrics:
            scores = model_metrics(description, logged.model_id, summary)
            client.log_batch(runs.run_of(description.trial) or runs.parent_id, scores)
    client.set_registered_model_alias(name, ALIAS, same[0].version)


def _digest(folder: Path) -> str:
    """Of all that decides the model's answers, and not of its measured latency, which differs each time."""
    with (folder / WEIGHTS_FILE).open("rb") as weights:
        digest = hashlib.file_digest(weights, "sha256")
    deciding = {"blueprint", "classes", "preprocessing", "temperature", "positive", "threshold"}
    # As stored: a later release adds fields to what it reads, and would register the same model again.
    stored = json.loads((folder / DESCRIPTION_FILE).read_bytes())
    digest.update(to_json({name: value for name, value in stored.items() if name in deciding}))
    return digest.hexdigest()


def _logged_models(runs: StudyRuns, digest: str) -> list[LoggedModel]:
    return runs.client.search_logged_models([runs.experiment_id], f"tags.digest = '{digest}'")


def _log_model(runs: StudyRuns, run_id: str | None, folder: Path, description: ModelDescription, digest: str) -> str:
    client = runs.client
    if begun := _logged_models(runs, digest):
        logged = begun[0]
    else:
        params = model_params(description.blueprint.params)
        logged = client.create_logged_model(runs.experiment_id, "best", run_id, {"digest": digest}, params)
        if run_id:
            client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
    with tempfile.TemporaryDirectory() as scratch:
        saved, model = Path(scratch, "saved"), Model(logged.artifact_location, run_id, model_id=logged.model_id)
        _save(saved, model, _only_what_runs(folder, Path(scratch, folder.name)), description)
        with uploading(), sharing_weights(folder, logged.artifact_location, f"artifacts/{folder.name}"):
            client.log_model_artifacts(logged.model_id, str(saved))
    client.finalize_logged_model(logged.model_id, LoggedModelStatus.READY)
    return logged.model_id


def _only_what_runs(folder: Path, into: Path) -> Path:
    """The parent run has the whole folder."""
    into.mkdir()
    for name in (DESCRIPTION_FILE, ONNX_FILE if (folder / ONNX_FILE).is_file() else WEIGHTS_FILE):
        link_or_copy(folder / name, into / name)
    return into


def _save(destination: Path, model: Model, folder: Path, description: ModelDescription) -> None:
    numbers = ["confidence", *(f"probability_{name}" for name in description.classes)]
    outputs = Schema([ColSpec("string", "label"), *(ColSpec("double", name) for name in numbers)])
    mlflow.pyfunc.save_model(
        destination,
        mlflow_model=model,
        python_model=_SERVED_MODEL,
        artifacts={"model": folder.as_uri()},
        model_config={"columns": outputs.input_names()},
        signature=ModelSignature(Schema([ColSpec("binary", "image")]), outputs),
        code_paths=[str(_PACKAGE)],
        # Without a local label such as +cpu, which names a build that only one index has.
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
    )
