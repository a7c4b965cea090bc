"""How a whole study spends its trials: the pilot, promotions, the sample, and the defaults that it keeps."""

import json

import numpy as np
import pytest

from bench.families.cnn import CnnParams
from bench.schedule.planner import Planner
from bench.study.retrain import retrain
from tests.studies import BACKBONE, SmallStudy, draw_stripes


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    home = tmp_path_factory.mktemp("searched")
    study = SmallStudy(home, draw_stripes(home / "data"))
    study.edit('flips = "horizontal"\n', "")
    study.edit("min = 3, max = 6", "min = 2, max = 30")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Planner, "rungs", [0.04, 0.12])
        return study, study.run(trials=6)


def test_the_pilot_allows_mirrors_but_no_quarter_turn_that_would_swap_the_classes(searched):
    study, summary = searched
    assert {trial.params.flips for trial in study.trials()} == {"both"}
    assert "A pilot training settled flips = both for the cnn trials." in summary.notes


def test_a_promoted_trial_trains_longer_and_can_be_trained_again_without_its_parent(searched, tmp_path):
    study, _ = searched
    trials = study.trials()
    promoted = [trial for trial in trials if trial.promoted_from is not None]
    assert promoted
    for trial in promoted:
        parent = trials[trial.promoted_from]
        assert trial.params == parent.params.changed(epochs=trial.params.epochs) != parent.params
        assert trial.history[0] == parent.history[0] and trial.allowance > parent.allowance
    retrain(study.folder(), promoted[0].number, tmp_path, lambda *progress: None)
    assert (
        json.loads((tmp_path / "model.json").read_text())["images_seen"]
        == promoted[0].rounds * promoted[0].train_images
    )


def test_a_small_validation_split_is_lent_training_images_unless_its_share_was_chosen(searched, study):
    lent = searched[0].trials()[0].train_images
    study.append("[data]\nvalidation = 0.21")
    counts = study.run(trials=1).data.counts
    assert lent == pytest.approx(0.6 * 64, abs=2) and study.trials()[0].train_images == np.sum(counts["train"])


def test_without_pruning_every_trial_has_the_top_rung(study):
    study.file.write_text("pruning = false\n" + study.file.read_text())
    study.run(trials=6)
    assert {(trial.allowance, trial.promoted_from) for trial in study.trials()} == {(10, None)}


def test_listed_rows_keep_adamw_unless_they_or_the_file_say_otherwise(study):
    (table := study.home / "rows.csv").write_text("epochs\n2\n")
    study.run(only=table)
    study.append('optimiser = "muon"')
    study.run(only=table, name="stated")
    plain, stated = (study.trials(name)[0].params for name in ("small", "stated"))
    assert (plain.optimiser, plain.schedule, plain.is_mirrored, stated.optimiser) == (
        "adamw",
        "one_cycle",
        False,
        "muon",
    )


def test_a_study_keeps_the_defaults_that_it_began_with(study):
    study.run(trials=1)
    manifest = json.loads(study.folder().manifest.read_text())
    manifest["spaces"]["cnn"]["zoom"] = [0.3]
    del manifest["spaces"]["cnn"]["optimiser"]
    study.folder().manifest.write_text(json.dumps(manifest))
    study.run(trials=2)
    assert (study.trials()[1].params.zoom, study.trials()[1].params.optimiser) == (0.3, CnnParams().optimiser)


def test_a_continued_study_grows_its_training_sample_and_keeps_its_validation_images(study, monkeypatch):
    sizes = iter([(20, 8), (30, 12)])
    monkeypatch.setattr("bench.study.setup.search_images", lambda *_, **__: next(sizes))
    study.run(trials=1)
    summary = study.run(trials=2, time=600)
    assert [trial.train_images for trial in study.trials()] == [20, 30] and summary.finals.images == 38


def test_the_default_mode_ranks_both_families_under_a_clock(study):
    study.edit('families = ["cnn"]', "")
    study.edit('flips = "horizontal"\n', "")
    study.append(BACKBONE + "fine_tune = []")
    summary = study.run(time=600, trials=10, workers=2)
    assert {trial.params.flips for trial in study.trials() if trial.params.family == "cnn"} == {"both"}
    assert {entry.params.family for entry in summary.finalists} == {"cnn", "pretrained"}
    assert len(summary.finalists) >= 3 and summary.best.test.accuracy.value > 0.8
