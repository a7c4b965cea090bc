import base64
import io
import os
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
import safetensors.torch
from mlflow.exceptions import MlflowException
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

import bench
from tests.networks import build_network
from tests.tracking import samples
from tests.tracking.programs import free_port, python, serving
from tests.tracking.store import address, write

CHAMPION = "models:/walls@champion"
USE_MODEL = f"""
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))  # As if these were not installed.
import mlflow, pandas
model = mlflow.pyfunc.load_model("{CHAMPION}")
model.predict(pandas.DataFrame({{"image": [open("photo.png", "rb").read()] * 2}}))
print(sys.modules["bench"].__file__)
"""


@pytest.fixture
def logged(folder, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # Loading a model puts its code there.
    weights = {name: tensor.contiguous() for name, tensor in build_network(samples.BLUEPRINT).state_dict().items()}
    samples.write_study_files(folder, safetensors.torch.save(weights), threshold=0.01)
    write(folder, samples.trial(0), samples.summary("walls"))
    mlflow.set_tracking_uri(address(folder))
    return folder


@pytest.fixture
def images():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 24, 3), dtype=np.uint8)
    pixels[0] = 0  # The BMP then ends in zero bytes, which NumPy's strings would drop.
    files = {kind: io.BytesIO() for kind in ("PNG", "JPEG", "BMP")}
    for kind, file in files.items():
        Image.fromarray(pixels).save(file, kind)
    return [file.getvalue() for file in files.values()]


def assert_same_answers(answers, folder, images):
    expected = bench.load_model(folder.best).predict(images)
    assert list(answers["label"]) == [prediction.label for prediction in expected]
    assert list(answers["confidence"]) == pytest.approx([prediction.confidence for prediction in expected], abs=1e-6)
    for name in samples.CLASSES:
        probabilities = [prediction.probabilities[name] for prediction in expected]
        assert list(answers[f"probability_{name}"]) == pytest.approx(probabilities, abs=1e-6)


def test_the_champion_answers_as_predict_does_and_reads_no_path(logged, images, tmp_path):
    model = mlflow.pyfunc.load_model(CHAMPION)
    answers = model.predict(pd.DataFrame({"image": images}))
    assert_same_answers(answers, logged, images)
    assert list(answers) == model.metadata.get_output_schema().input_names()

    (tmp_path / "photo.png").write_bytes(images[0])
    for path in (str(tmp_path / "photo.png"), tmp_path / "photo.png", os.fsencode(tmp_path / "photo.png")):
        with pytest.raises(MlflowException):
            model.predict(pd.DataFrame({"image": [path]}))


def test_the_model_carries_its_code_and_no_pickle(logged):
    (model,) = logged.path.parent.glob("mlflow-artifacts/models/*/artifacts")
    assert (model / "code/bench/predict/model.py").is_file()
    assert not list(model.rglob("*.pkl"))
    assert "bench" not in (model / "requirements.txt").read_text()


@pytest.mark.slow
def test_the_model_needs_only_its_own_code_and_requirements(logged, images, tmp_path):
    (model,) = logged.path.parent.glob("mlflow-artifacts/models/*/artifacts")
    installed, pending = set(), (model / "requirements.txt").read_text().splitlines()
    while pending:
        requirement = Requirement(pending.pop())
        name = canonicalize_name(requirement.name)
        if name not in installed and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            installed.add(name)
            pending += requires(name) or []
    owners = packages_distributions().items()
    absent = [name for name, by in owners if name != "bench" and installed.isdisjoint(map(canonicalize_name, by))]
    assert "optuna" in absent
    (tmp_path / "photo.png").write_bytes(images[0])
    with python("-c", USE_MODEL, *absent, cwd=tmp_path, stdout=subprocess.PIPE) as program:
        assert Path(program.communicate()[0].strip()) == model / "code/bench/__init__.py"


@pytest.mark.slow
def test_mlflow_serves_the_champion(logged, images, tmp_path):
    def ask(*files):
        request = {"dataframe_records": [{"image": base64.b64encode(file).decode()} for file in files]}
        return requests.post(url, json=request, timeout=60)

    port = free_port()
    url = f"http://127.0.0.1:{port}/invocations"
    photo = tmp_path / "photo.png"
    photo.write_bytes(images[0])
    command = ["-m", "mlflow", "models", "serve", "-m", CHAMPION, "--env-manager", "local", "--host", "127.0.0.1"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with serving(port, *command, cwd=tmp_path, env=environment):
        assert_same_answers(pd.DataFrame(ask(*images).json()["predictions"]), logged, images)
        assert_same_answers(pd.DataFrame(ask(images[2]).json()["predictions"]), logged, images[2:])
        assert ask(os.fsencode(photo)).status_code == 400
        assert requests.post(url, f"image\n{photo}\n", headers={"Content-Type": "text/csv"}).status_code == 400
