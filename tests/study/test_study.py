"""Whole studies, through `run_study`."""

import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import optuna
import pytest

import bench
from bench import UserError
from bench.report.ranking import rank_stored
from bench.store.manifest import read_sides
from bench.study.retrain import retrain
from tests.studies import BACKBONE, BASELINE, ROOT, SmallStudy, draw_stripes, repeatable, run_program


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("finished")
    draw_stripes(home / "data/train", noise=90)
    draw_stripes(home / "data/test", (30, 30), seed=1, noise=90)
    study = SmallStudy(home, home / "data")
    study.append(BASELINE)
    return study, study.run(trials=6)


def predicted_errors(model, test_folder):
    files = sorted(test_folder.glob("*/*.png"))
    return sum(
        p.label != file.parent.name for p, file in zip(bench.load_model(model).predict(files), files, strict=True)
    )


def test_a_study_leaves_its_files_and_only_the_finalists_weights(finished):
    study, summary = finished
    folder = study.folder()
    finalists = [entry for entry in summary.ranking if entry.status == "finalist"]
    assert len(finalists) >= 2 and summary.ranking[: len(finalists)] == finalists
    assert [entry.score.value for entry in finalists] == sorted((e.score.value for e in finalists), reverse=True)
    assert {path.name for path in folder.finalists.iterdir()} == {str(entry.trial) for entry in finalists}
    assert {path.name for path in folder.best.iterdir()} == {"model.json", "model.onnx", "model.safetensors"}
    assert folder.read_summary() == summary == rank_stored(folder)[0]
    assert summary.best.test.trained_on == 80
    with (folder.path / "trials.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 7


def test_optuna_opens_the_record(finished):
    study, _ = finished
    stored = optuna.load_study(study_name="cnn", storage=f"sqlite:///{study.folder().database}")
    assert stored.best_value == min(t.loss for t in study.trials() if t.state == "complete" and not t.baseline)
    assert {"conv_layers", "dense_layers", "layer_size", "learning_rate", "epochs"} <= set(stored.best_params)


def test_each_stored_test_score_is_that_of_the_weights_that_ship(finished):
    study, summary = finished
    assert predicted_errors(study.folder().best, study.data / "test") == summary.best.test.errors
    for entry in summary.ranking:
        if entry.test:
            assert predicted_errors(study.folder().kept_model(entry.trial), study.data / "test") == entry.test.errors


def test_a_baseline_is_scored_and_shows_no_figure_of_other_data(finished):
    [baseline] = finished[1].baselines
    assert baseline.test.images == 60 and baseline.test_behind_best and baseline.published is None


def test_repeating_a_completed_command_trains_nothing(finished):
    study, summary = finished
    trained = []
    assert study.run(trials=6, on_trial=trained.append) == summary and not trained


def test_a_seed_repeats_and_test_labels_change_no_trial_rank_or_winner(finished, tmp_path):
    study, summary = finished
    shutil.copytree(study.data / "train", tmp_path / "data/train")
    for number, file in enumerate(sorted((study.data / "test").glob("*/*"))):
        target = tmp_path / "data/test" / ("across" if number % 3 else "down") / f"{number}.png"
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
    other = SmallStudy(tmp_path, tmp_path / "data")
    other.append(BASELINE)
    relabelled = other.run(trials=6)
    assert list(map(repeatable, other.trials())) == list(map(repeatable, study.trials()))
    assert [(e.trial, e.score) for e in relabelled.ranking] == [(e.trial, e.score) for e in summary.ranking]
    assert len({(s.folder().best / "model.safetensors").read_bytes() for s in (study, other)}) == 1
    assert relabelled.best.test != summary.best.test


def test_a_continued_study_keeps_its_trials_and_baseline_and_counts_its_tests(study):
    study.append(BASELINE)
    study.run(trials=2)
    before = study.trials()
    study.edit("min = 3, max = 6", "min = 2, max = 8")
    summary = study.run(trials=4)
    after = study.trials()
    assert after[:3] == before and len(after) == 5 and len({trial.params for trial in after}) == 5
    assert summary.test_uses == 2


def test_a_costly_baseline_waits_until_it_is_asked_for(study, monkeypatch):
    study.append(BASELINE)
    monkeypatch.setattr("bench.search.baselines.solo_speed", lambda threads: 1e-9)
    assert "--baselines" in study.run(trials=1).baselines[0].not_run
    summary = study.run(trials=1, baselines=True)
    assert summary.baselines[0].test and summary.test_uses == 1


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"seed": 1}, "--seed was 0"),
        ({"metric": "accuracy"}, "--metric was f1"),
        ({"limit": 40}, "--limit was not set"),
    ],
)
def test_a_changed_split_or_objective_is_refused_and_harms_nothing(finished, change, expected):
    study, _ = finished
    before = {path: path.read_bytes() for path in study.folder().path.rglob("*.json")}
    with pytest.raises(UserError, match=f"{expected}.*--from small"):
        study.run(trials=9, **change)
    assert {path: path.read_bytes() for path in before} == before


def test_new_photos_and_choices_need_from_which_keeps_sides_and_finalists(tmp_path):
    study = SmallStudy(tmp_path, draw_stripes(tmp_path / "data"))
    old = study.run(trials=2)
    study.edit("[4, 8]", "[4, 8, 12]")
    with pytest.raises(UserError, match=r"layer_size was \[4, 8\] and is now \[4, 8, 12\]"):
        study.run(trials=3)
    draw_stripes(study.data, (15, 15), seed=7)
    with pytest.raises(UserError, match="80 images then, 110 now"):
        study.run(trials=3)
    study.run(trials=2, name="new", from_study="small", seed=5)
    assert study.trials("new")[0].params == old.best.params
    assert study.folder("new").read_summary().test_uses == old.test_uses + 1 == 2
    new = study.folder("new").read_summary()
    assert (new.predecessor.study, new.predecessor.images) == ("small", new.best.test.images)
    assert new.predecessor.new_score.value == pytest.approx(new.best.test.score.value)
    assert "that of &#39;small&#39;" in study.folder("new").report.read_text(encoding="utf-8")
    assert read_sides(study.folder()).items() < read_sides(study.folder("new")).items()


def test_only_trains_exactly_its_rows_and_ranks_those_that_did_not_diverge(study):
    study.append(BASELINE)
    table = study.home / "trials.csv"
    table.write_text("\ufeffMy trials\r\nconv_layers;learning_rate;epochs\r\n\r\n1;0.01;3\r\n3;1e30;3\r\n2;0.02;9\r\n")
    summary = study.run(only=table, workers=2)
    trials = study.trials()
    assert [(t.params.conv_layers, t.state) for t in trials] == [(1, "complete"), (3, "failed"), (2, "complete")]
    assert {entry.trial for entry in summary.ranking} == {0, 2} and not summary.finals and not summary.baselines
    assert study.run(only=table) == summary


@pytest.mark.parametrize(
    ("text", "expected"),
    [("epochs,conv_layer\n1,1", "'conv_layers'"), ("epochs\n0", "line 2"), ("epochs,learning_rate\n1,0,01", "point")],
)
def test_a_bad_only_table_is_named(study, text, expected):
    (study.home / "trials.csv").write_text(text)
    with pytest.raises(UserError, match=expected):
        study.run(only=study.home / "trials.csv")


def test_limits_on_size_and_latency_hold(study):
    summary = study.run(trials=3, max_params=300, max_latency_ms=500)
    assert max(trial.parameter_count for trial in study.trials()) <= 300 and summary.best.latency.milliseconds <= 500
    with pytest.raises(UserError, match=r"No trial finished.*--max-params"):
        study.run(trials=2, max_params=5, name="tiny")


def test_a_trial_is_trained_again_to_the_same_weights(study, tmp_path):
    (study.home / "trials.csv").write_text("epochs\n4\n")
    study.run(only=study.home / "trials.csv")
    (tmp_path / "again").mkdir()
    retrain(study.folder(), 0, tmp_path / "again", lambda *progress: None)
    assert (
        len({(folder / "model.safetensors").read_bytes() for folder in (study.folder().best, tmp_path / "again")}) == 1
    )
    assert "trained again" in bench.load_model(tmp_path / "again").description.training


def test_both_families_are_ranked_and_the_best_backbone_is_fine_tuned(finished, tmp_path):
    study = SmallStudy(tmp_path, finished[0].data)
    study.edit('families = ["cnn"]', "")
    study.append(BACKBONE + "fine_tune = [{ epochs = 1, learning_rate = 1e-5 }]")
    summary = study.run(trials=8)
    finalists = [entry for entry in summary.ranking if entry.status == "finalist"]
    assert {(e.params.family, e.params.is_refinement) for e in finalists} == {
        ("cnn", False),
        ("pretrained", False),
        ("pretrained", True),
    }
    for entry in finalists:
        assert predicted_errors(study.folder().kept_model(entry.trial), study.data / "test") == entry.test.errors


def test_without_the_hub_a_study_goes_on_from_scratch_and_says_so(study):
    study.edit('families = ["cnn"]', "")
    unreachable = {"HF_HOME": str(study.home / "hub"), "HF_ENDPOINT": "http://127.0.0.1:9"}
    result = run_program(*study.command("--trials", 3, "--tracking-uri", "off")[2:], env=os.environ | unreachable)
    summary = study.folder().read_summary()
    assert result.returncode == 0 and sum(summary.trial_counts.values()) == 3
    assert sum("was left out: its weights could not be had" in note for note in summary.notes) == 2


def test_a_large_set_is_searched_on_a_sample_and_finished_on_the_whole(study, monkeypatch):
    monkeypatch.setattr("bench.study.setup.search_images", lambda *_, **__: (20, 8))
    summary = study.run(trials=2)
    assert {trial.train_images for trial in study.trials()} == {20}
    assert (summary.finals.images, summary.best.test.trained_on) == (28, 64)


def test_a_time_limit_ends_a_search_that_could_go_on(study):
    summary = study.run(time="12s", workers=2)
    assert summary.trial_counts["complete"] >= 2 and summary.best.test


def test_too_short_a_time_says_what_would_be_enough(study):
    with pytest.raises(UserError, match=r"too short to finish one trial.*About --time \d+s"):
        study.run(time=0.01)


def test_a_short_or_impossible_run_never_worsens_a_stored_winner(study):
    summary = study.run(trials=2)
    weights = study.folder().best / "model.safetensors"
    before = weights.read_bytes()
    with pytest.raises(UserError, match="winner stays as it was"):
        study.run(time=1.5)
    with pytest.raises(UserError, match="--max-params"):
        study.run(trials=3, max_params=5)
    assert weights.read_bytes() == before and rank_stored(study.folder())[0] == summary

    again = study.run(trials=2, max_params=10**6)
    assert (again.best.trial, again.test_uses) == (summary.best.trial, 2) and weights.read_bytes() == before


def test_tiny_classes_do_not_crash_a_study(tmp_path):
    summary = SmallStudy(tmp_path, draw_stripes(tmp_path / "data", (9, 2))).run(trials=2)
    assert np.sum(list(summary.data.counts.values())) == 11 and summary.best.test


def test_a_newer_format_is_refused(study):
    study.run(trials=1)
    manifest = study.folder().manifest
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99, "new": 1}))
    for action in (lambda: study.run(trials=2), lambda: rank_stored(study.folder())):
        with pytest.raises(UserError, match="format version 99"):
            action()


def test_a_folder_of_the_users_is_never_taken_for_a_study(study):
    with pytest.raises(UserError, match="not a study's"):
        study.run(trials=1, results=study.data.parent, name=study.data.name)


def test_spawned_workers_start_from_a_script_without_a_main_guard(study):
    """Spawning is how workers start on macOS and Windows."""
    script = study.home / "script.py"
    script.write_text(
        "import bench, bench.workers.local as local\n"
        "local.START_METHOD = 'spawn'\n"
        "print('once')\n"
        f"bench.run_study('small.toml', data={str(study.data)!r}, trials=1, tracking_uri='off', quiet=True)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, script], cwd=study.home, env=environment, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("once\n", "") and study.folder().best.exists()
