import csv
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bench.config.space import Range
from bench.config.spec import AimSpec
from bench.data.split import Split
from bench.data.subsets import Subsets
from bench.families.pretrained import PretrainedParams
from bench.schedule.planner import Planner
from bench.search.experiments import steps_from
from bench.search.held_out import by_ridge
from bench.stats.label_doubts import doubted_labels
from bench.system.array_file import ArrayFile
from tests.report.made_up import make_study
from tests.studies import SmallStudy, draw_stripes


def test_the_most_doubtful_label_comes_first_and_an_undisputed_one_never():
    probabilities = np.array([[0.9, 0.1], [0.4, 0.6], [0.99, 0.01], [0.05, 0.95], [0.8, 0.2], [0.02, 0.98]])
    doubts = doubted_labels(probabilities, np.array([0, 0, 1, 1, 0, 1]))
    assert (doubts.positions.tolist(), doubts.suggested.tolist()) == ([2, 1], [0, 1])
    assert (doubts.confidence.tolist(), doubts.is_confident.tolist()) == ([0.99, 0.6], [True, False])


def test_a_label_that_is_ruled_out_comes_before_one_with_a_clear_rival():
    probabilities = np.array([[0.1, 0.9, 0.0], [0.01, 0.5, 0.49]])
    assert doubted_labels(probabilities, np.array([0, 0])).positions.tolist() == [1, 0]


@pytest.mark.parametrize(("uses_clock", "checked"), [(True, 360), (False, 300)])
def test_a_ridge_on_the_cached_features_finds_wrong_labels_though_each_has_a_copy(tmp_path, uses_clock, checked):
    random, truth = np.random.default_rng(0), np.arange(200).repeat(2) % 2
    features = random.normal(size=(200, 400)).repeat(2, axis=0) + 0.35 * truth[:, None]
    labels = np.where(np.arange(400) < 12, 1 - truth, truth)
    np.save(tmp_path / "features.npy", features.astype(np.float32))
    np.ones(400, bool).tofile(tmp_path / "filled")
    cache = SimpleNamespace(file=lambda *_: ArrayFile(tmp_path / "features.npy", filled=tmp_path / "filled"))
    dataset = SimpleNamespace(labels=labels, groups=np.arange(400) // 2, classes=("cracked", "sound"))
    split = Split(np.arange(300), np.arange(300, 360), np.arange(360, 400), np.arange(0), np.zeros(400))
    subsets, ridge = Subsets(dataset, split, (240, 60), AimSpec(), 0), PretrainedParams(head="ridge")
    fitting = SimpleNamespace(subsets=subsets, features=cache, aim=AimSpec(), data=make_study(trials=1)[0].data)
    budget = SimpleNamespace(uses_clock=uses_clock, seconds_left=9)
    planner = Planner(99, 1, 1, uses_clock)
    costs = SimpleNamespace(subsets=subsets, features=cache, budget=budget, planner=planner, fitting=lambda *_: 0)
    other = SimpleNamespace(trial=SimpleNamespace(params=ridge.changed(conv_layers=2)))

    (rows, probabilities, *_), curve = by_ridge(fitting, costs, ridge, other)
    wrong = rows[rows < 12]
    assert len(rows) == curve.covered == checked and rows.max() < 360
    assert set(wrong) <= set(rows[doubted_labels(probabilities, labels[rows]).positions[: 2 * len(wrong)]])
    assert [point.images for point in curve.points] == pytest.approx([checked / 4, checked / 2, checked], rel=0.15)
    assert not curve.is_winner


@pytest.mark.parametrize(
    ("name", "value", "domain", "steps"),
    [
        ("conv_layers", 3, Range(min=1, max=9), [4, 2]),
        ("dense_layers", 0, Range(min=0, max=2), [1]),
        ("layer_size", 16, (32, 8, 16, 24), [24, 8]),
        ("epochs", 5, Range(min=1, max=8), [8, 3]),
        ("learning_rate", 0.01, Range(min=0.001, max=0.1), [0.02, 0.005]),
        ("learning_rate", 1e-5, Range(min=0.001, max=0.1), []),
        ("epochs", 5, (5,), []),
    ],
)
def test_a_neighbour_is_one_step_away_within_the_space(name, value, domain, steps):
    assert steps_from(name, value, domain) == steps


def test_a_study_lists_a_wrong_label_and_spends_its_spare_time_on_the_winners_neighbours(tmp_path):
    data = draw_stripes(tmp_path / "data/train", noise=10).parent
    draw_stripes(data / "test", (6, 6), seed=1, noise=10)
    planted = Path(shutil.move(data / "train/across/0-0.png", data / "train/down/=wrong.png"))
    shutil.move(data / "test/across/1-0.png", data / "test/down/wrong.png")
    study = SmallStudy(tmp_path, data)
    for old, new in [("{ min = 1, max = 2 }", "1"), ("{ min = 0, max = 1 }", "0"), ("{ min = 3, max = 6 }", "6")]:
        study.edit(old, new)
    study.edit("{ min = 0.003, max = 0.03, log = true }", "0.03")
    summary = study.run(time=600)

    with study.folder().suspects.open(newline="") as file:
        first, *others = csv.DictReader(file)
    assert first | {"confidence": ""} == {
        "path": str(planted),
        "label": "down",
        "suggested": "across",
        "confidence": "",
    }
    assert all(Path(row["path"]).is_relative_to(data / "train") for row in others) and planted.exists()
    assert study.folder().read_pictures().suspects[0].name == "train/down/=wrong.png"
    labels, curve, (neighbour,) = summary.diagnosis.labels, summary.diagnosis.curve, summary.diagnosis.neighbours
    assert (labels.method, labels.images, labels.suspects) == ("finals", 80, 1 + len(others))
    assert curve.is_winner and [point.images for point in curve.points] == [32, 64]
    assert (neighbour.parameter, {neighbour.own, neighbour.value}) == ("layer_size", {4, 8})
    assert neighbour.gain.low < neighbour.gain.value < neighbour.gain.high
