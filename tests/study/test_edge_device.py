"""Oblong photos, for a device with limits."""

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import bench
from bench.config.params import Params, Shape
from bench.config.study_file import read_study_file
from tests.studies import BACKBONE, SmallStudy, command, draw_stripes, predicted


@pytest.fixture(scope="module")
def tall(tmp_path_factory):
    home = tmp_path_factory.mktemp("tall")
    draw_stripes(home / "data/train", (25, 25), noise=110)
    draw_stripes(home / "data/test", (20, 20), seed=1, noise=110)
    for file in (home / "data").rglob("*.png"):
        Image.open(file).resize((32, 72)).save(file)
    return home / "data"


@pytest.fixture(scope="module")
def limited(tall):
    study = SmallStudy(tall.parent, tall)
    study.append(BACKBONE + "aspect_ratio = 0.44\nfine_tune = []")
    return study, study.run(trials=16, family="pretrained", max_size_mb=1)


def test_only_the_stages_that_fit_the_size_are_tried_counted_and_shipped(limited):
    study, summary = limited
    best, folder = summary.best, study.folder().best
    assert {trial.params.conv_layers for trial in study.trials()} == {3, 4}
    megabytes = (folder / "model.onnx").stat().st_size / 1e6
    assert megabytes <= 1 and best.latency.megabytes == pytest.approx(megabytes, rel=0.1)
    assert best.latency.runtime.startswith("ONNX Runtime")
    stored = safetensors.numpy.load_file(folder / "model.safetensors")
    learnt = sum(value.size for name, value in stored.items() if name.endswith(("weight", "bias")))
    assert best.parameter_count == learnt


def test_each_finalist_predicts_as_it_was_tested(limited, tmp_path):
    study, summary = limited
    assert {entry.params.head for entry in summary.finalists} == {"ridge", "dense"}
    for entry in summary.finalists:
        rows = predicted(study.folder().kept_model(entry.trial), study.data / "test", tmp_path)
        assert sum(row["correct"] == "False" for row in rows) == entry.test.errors


def test_a_ridge_trial_is_scored_on_all_images_and_lists_no_training_settings(limited):
    study, summary = limited
    ridge = study.trials()[0]
    assert ridge.params.is_closed_form and "learning_rate" not in ridge.params.in_effect
    assert ridge.train_images < summary.finals.images == 50
    assert 50 * ridge.scores.accuracy == pytest.approx(round(50 * ridge.scores.accuracy))


def test_a_cut_backbone_has_a_heat_map_with_the_shape_of_its_input(limited):
    from bench.predict.grad_cam import heat_map
    from bench.predict.torch_runtime import Classifier

    model = bench.load_model(limited[0].folder().best)
    pixels = model.pixels(next(limited[0].data.rglob("*.png")))
    heat = heat_map(Classifier(model.folder, model.description), pixels, 0)
    assert pixels.shape[:2] == (84, 36) and heat.shape[0] > heat.shape[1] > 1 and np.ptp(heat) == 1


def test_inputs_keep_the_shape_of_the_data_unless_a_file_gives_their_size(tall, tmp_path):
    study = SmallStudy(tmp_path, tall)
    assert study.run(trials=1, name="stated").best.params.shape == Shape(16, 16)
    study.edit("image_size = 16\n", "")
    study.edit('flips = "horizontal"\n', "")
    shape = study.run(trials=1).best.params.shape
    assert shape.width / shape.height == pytest.approx(32 / 72, abs=0.02) and shape.height <= 72
    command("init", tall, "--out", tmp_path / "own.toml")
    assert {space.domains["aspect_ratio"] for space in read_study_file(tmp_path / "own.toml").spaces.values()} == {
        (0.44,)
    }


def test_a_backbone_of_format_version_1_stays_whole_whatever_its_conv_layers():
    stored = {"family": "pretrained", "backbone": "any", "conv_layers": 3}
    assert [Params.of(values).extractor.depth for values in (stored | {"padding": "same"}, stored)] == [0, 3]


def test_a_limit_on_size_that_nothing_meets_is_named(study):
    with pytest.raises(bench.UserError, match="--max-size-mb"):
        study.run(trials=1, max_size_mb=0.0001)
