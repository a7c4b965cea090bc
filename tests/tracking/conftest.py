import shutil

import mlflow
import pytest

from bench.store.study_folder import StudyFolder
from bench.tracking import database
from tests.tracking import samples


@pytest.fixture(autouse=True)
def global_address():
    """Writing sets MLflow's global address, which also goes into the environment."""
    yield
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("empty") / "mlflow.db"
    database.prepare(file)
    return file


@pytest.fixture
def new_folder(tmp_path):
    """A study's files, in a results folder that has no database."""
    folder = StudyFolder(tmp_path / "results" / "walls")
    samples.write_study_files(folder)
    return folder


@pytest.fixture
def folder(new_folder, empty_database):
    shutil.copy(empty_database, new_folder.path.parent)
    return new_folder
