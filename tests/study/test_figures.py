"""What a study claims is what a user then finds."""

import shutil

import numpy as np
import pytest
from PIL import Image

import bench
from bench import UserError
from bench.search import last_fit
from tests.studies import SmallStudy, command, draw_stripes, predicted


def test_a_sampled_test_set_speaks_for_the_whole(tmp_path, monkeypatch):
    """One large class that is easy, and many small ones that cannot be told apart."""
    random, rows = np.random.default_rng(0), {"train": [], "test": []}
    for side, label in ((side, label) for side in rows for label in [0] * 300 + list(range(1, 21)) * 5):
        rows[side].append(",".join(map(str, [label, *random.integers(0, 100, 256) + 150 * (label == 0)])))
    (tmp_path / "data").mkdir()
    for side, lines in rows.items():
        (tmp_path / f"data/{side}.csv").write_text("\n".join(lines))
    monkeypatch.setattr("bench.study.shipping.score_on_test", score_on_a_sample)
    study = SmallStudy(tmp_path, tmp_path / "data")
    test = study.run(trials=1).best.test
    whole = np.mean(
        [row["correct"] == "True" for row in predicted(study.folder().best, study.data / "test.csv", tmp_path)]
    )
    assert 1 - test.errors / test.images < whole - 0.2
    assert test.accuracy.value == pytest.approx(whole, abs=0.02) and test.accuracy.low < whole < test.accuracy.high
    assert "on 100 of the 400 test images" in command("report", "--study", "small", "--results", study.results)


def score_on_a_sample(fitting, costs, models):
    return [fitting.probabilities(model, costs.subsets.sample(costs.subsets.split.test, 100)) for model in models]


def test_on_random_labels_the_headline_is_that_nothing_beats_guessing(tmp_path):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (120, 16, 16, 3), np.uint8)):
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    study = SmallStudy(tmp_path, tmp_path / "data")
    study.run(trials=2)
    report = command("report", "--study", "small", "--results", study.results)
    assert "The winner is not shown to beat guessing" in report and "The best network" not in report
    assert "(not shown to beat" in command("list", "--results", study.results)


def test_the_fastest_pick_is_exported_as_well_trained_as_the_winner(tmp_path, monkeypatch):
    draw_stripes(tmp_path / "data/train")
    draw_stripes(tmp_path / "data/test", seed=1)
    study = SmallStudy(tmp_path, tmp_path / "data")
    with monkeypatch.context() as short_of_time:
        short_of_time.setattr(last_fit, "_rivals_fit", lambda *_: None)
        summary = study.run(trials=3, tolerance=100)
    assert summary.best.test.beats_guessing
    # Which finalist is the quickest is the clock's affair.
    rival = summary.ranking[1]
    study.folder().summary.write_text(summary.model_copy(update={"fastest": rival.trial}).model_dump_json())
    shipped = bench.export_model("small", tmp_path / "model", pick="fastest", results=study.results).description
    assert shipped.trial == rival.trial and rival.test.trained_on < shipped.test.trained_on == 80
    rows = predicted(tmp_path / "model", study.data / "test", tmp_path)
    assert shipped.test.errors == sum(row["correct"] == "False" for row in rows)

    shutil.rmtree(study.data)
    with pytest.raises(UserError, match="stored weights with --trial"):
        bench.export_model("small", tmp_path / "model", pick="fastest", results=study.results)
