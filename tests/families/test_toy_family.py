import csv
import importlib
import json
import subprocess
import sys

import pytest

import bench
from bench.config.params import Params
from bench.families import FAMILIES
from tests.studies import command, predicted

SPACE = """
families = ["toy", "cnn"]

[toy]
parts = [1, 2, 3]
ridge = { min = 0.0001, max = 0.01, log = true }
image_size = 16
"""


@pytest.fixture
def toy_study(study):
    """The workers register the family when they unpickle its parameters."""
    importlib.import_module("tests.families.toy")
    study.edit('families = ["cnn"]', SPACE)
    study.edit("{ min = 0.003, max = 0.03, log = true }", "0.000001")
    yield study
    del FAMILIES["toy"], Params.types["toy"]


def test_a_family_from_outside_is_searched_ranked_reported_and_exported(toy_study, tmp_path):
    summary, folder = toy_study.run(trials=8), toy_study.folder()
    assert {trial.state for trial in toy_study.trials() if trial.params.family == "toy"} == {"complete"}
    assert {entry.params.family for entry in summary.ranking} == {"toy", "cnn"}
    best = summary.best
    assert (
        best.architecture.endswith("at 32×16px")
        and best.status == "finalist"
        and summary.finals
        and best.test.accuracy.value > 0.9
    )

    assert best.architecture in command("report", "--study", "small", "--results", toy_study.results)
    assert "by regression" in (folder.path / "report.html").read_text(encoding="utf-8")
    with (folder.path / "trials.csv").open(encoding="utf-8-sig") as file:
        assert all(bool(row["ridge"]) == (row["family"] == "toy") for row in csv.DictReader(file))

    bench.export_model("small", out := tmp_path / "out", results=toy_study.results)
    assert json.loads((out / "model.json").read_bytes())["preprocessing"]["size"] == [16, 32]
    rows = predicted(out, toy_study.data, tmp_path)
    assert sum(row["correct"] == "True" for row in rows) > 0.9 * len(rows)
    photo = next((toy_study.data / "down").iterdir())
    assert json.loads(subprocess.check_output([sys.executable, out / "example.py", photo]))["label"] == "down"
