"""Where MLflow's files lie on the study's own disk, the weights in them are hard links to the study's."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from bench.predict.runtime import ONNX_FILE
from bench.store.model_folder import WEIGHTS_FILE
from bench.system.atomic import atomic_path


@contextmanager
def sharing_weights(folder: Path, artifact_uri: str, artifact_path: str) -> Iterator[None]:
    """Around an upload that puts a copy of the model folder at that path."""
    repository = get_artifact_repository(artifact_uri)
    if not isinstance(repository, LocalArtifactRepository):
        yield
        return
    home = Path(repository.artifact_dir, artifact_path)
    # MLflow copies over a file in place, which would change every other link to it.
    if home.exists():
        shutil.rmtree(home)
    yield
    for name in (WEIGHTS_FILE, ONNX_FILE):
        with suppress(OSError):  # On another disk, or one without hard links, the copy stays.
            if filecmp.cmp(folder / name, home / name, shallow=False):
                with atomic_path(home / name) as scratch:
                    os.link(folder / name, scratch)
