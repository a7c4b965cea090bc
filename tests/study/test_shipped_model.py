"""What a study's model says beside its label, and its sibling that has seen all the data."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import bench
from tests.studies import SmallStudy, command, draw_stripes, predicted


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    home = tmp_path_factory.mktemp("shipped")
    study = SmallStudy(home, draw_stripes(home / "stripes", (150, 150)))
    study.summary = study.run(trials=2)
    study.new, study.strange = draw_stripes(home / "new", (100, 100), seed=1), home / "strange"
    study.strange.mkdir()
    for number, colour in enumerate(np.random.default_rng(0).integers(0, 256, (20, 3)).tolist()):
        Image.new("RGB", (16, 16), tuple(colour)).save(study.strange / f"{number}.png")
    study.model = bench.load_model(study.folder().best)
    return study


def test_strange_photos_are_flagged_and_its_own_are_not(shipped, tmp_path):
    own, strange = (predicted(shipped.model.folder, photos, tmp_path) for photos in (shipped.new, shipped.strange))
    assert np.mean([row["unfamiliar"] == "True" for row in own]) <= 0.05
    assert {(row["unfamiliar"], row["review"]) for row in strange} == {("True", "True")}
    assert "has drifted" in command("predict", shipped.model.folder, shipped.strange)
    assert "has drifted" not in command("predict", shipped.model.folder, shipped.new)


def test_a_folder_gives_a_list_or_a_frame_and_torch_agrees(shipped):
    model = shipped.model
    predictions, frame = model.predict(shipped.new), model.predict(shipped.new, as_frame=True)
    assert list(frame.label) == [one.label for one in predictions] and frame.correct.mean() > 0.8
    assert list(frame.path) == [one.path for one in predictions] and len(repr(model)) < 250
    pixels = torch.tensor(model.pixels(predictions[0].path)).permute(2, 0, 1)[None].float()
    probabilities = (model.torch_module()(pixels) / model.description.temperature).softmax(1)
    assert probabilities.max().item() == pytest.approx(predictions[0].confidence, abs=1e-4)


def test_all_data_trains_on_the_test_images_and_says_whose_scores_it_shows(shipped, tmp_path):
    uses = json.loads(shipped.folder().manifest.read_text())["test_uses"]
    exported = bench.export_model("small", tmp_path, all_data=True, results=shipped.results)
    assert "on 300 images" in exported.description.training
    assert exported.description.test == shipped.model.description.test
    assert "The scores are those of its sibling" in (tmp_path / "README.md").read_text()
    assert json.loads(shipped.folder().manifest.read_text())["test_uses"] == uses
    assert (tmp_path / "model.safetensors").read_bytes() != (shipped.model.folder / "model.safetensors").read_bytes()
    assert bench.load_model(tmp_path).predict(shipped.new, as_frame=True).correct.mean() > 0.8

    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()
    assert [output.name for output in outputs] == ["probabilities", "unfamiliarity"]
    example = subprocess.check_output([sys.executable, tmp_path / "example.py", shipped.strange / "0.png"])
    assert json.loads(example)["unfamiliar"] is True
    with pytest.raises(bench.UserError, match="one of the two"):
        bench.export_model("small", tmp_path, all_data=True, int8=True, results=shipped.results)
