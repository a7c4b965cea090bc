"""A study never loses its winner, and never goes on from damaged or foreign data in silence."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest

import bench
from bench import UserError
from bench.schedule.planner import Planner
from bench.search import conclusion, coordinator
from bench.store.weights import read_weights, split_familiarity
from tests.studies import BACKBONE, BASELINE, SmallStudy, command, draw_stripes, run_program, snapshot


@pytest.fixture(scope="module")
def original(tmp_path_factory, stripes):
    study = SmallStudy(tmp_path_factory.mktemp("original"), stripes)
    return study, study.run(trials=3)


@pytest.fixture
def stored(original, study):
    shutil.copytree(original[0].results, study.results)
    return study


@pytest.fixture
def old_winner_loses(original, monkeypatch):
    def with_it_last(*arguments):
        models, images = hold_finals(*arguments)
        return sorted(models, key=lambda model: model.trial.params.architecture == old.architecture), images

    hold_finals, old = conclusion.hold_finals, original[1].best
    monkeypatch.setattr(conclusion, "hold_finals", with_it_last)
    return old


def winner(study):
    return bench.load_model(study.folder().path).description.trial


def test_a_winner_without_its_backbone_or_features_stays_and_with_them_defends(study, monkeypatch):
    study.edit('families = ["cnn"]', "")
    study.append(BACKBONE + "fine_tune = []")
    first = study.run(trials=2, family="pretrained")
    assert first.best.parameter_count == pytest.approx(onnx_values(study.folder().best), rel=0.03)
    before = snapshot(study.folder().best)
    monkeypatch.setenv("BENCH_CACHE", str(study.home / "empty cache"))

    no_hub = os.environ | {"HF_HOME": str(study.home / "hub"), "HF_ENDPOINT": "http://127.0.0.1:9"}
    result = run_program(*study.command("--trials", 5, "--tracking-uri", "off", "--workers", 1)[2:], env=no_hub)
    summary = study.folder().read_summary()
    assert (result.returncode, result.stderr) == (0, "") and "The winner stays as it was" in result.stdout
    assert snapshot(study.folder().best) == before and summary.best == first.best and summary.test_uses == 1
    assert sum(summary.trial_counts.values()) == 5

    again = study.run(trials=6, family="cnn")
    assert first.best.trial in [entry.trial for entry in again.ranking if entry.status == "finalist"]
    assert not any("stays" in note for note in again.notes)


def onnx_values(folder):
    """Without the directions that tell unfamiliar images."""
    directions = split_familiarity(read_weights(folder))[1].directions
    return sum(np.prod(tensor.dims) for tensor in onnx.load(folder / "model.onnx").graph.initializer) - directions.size


def test_a_challenger_trained_on_far_less_does_not_replace_the_winner(stored, old_winner_loses, monkeypatch):
    before = snapshot(stored.folder().best)
    # As for a new trial, whose weights are a fold's.
    monkeypatch.setattr(conclusion, "adopt_longer_training", lambda *_: None)
    monkeypatch.setattr(conclusion, "fit_again", lambda *_: None)
    summary = stored.run(trials=4)
    assert snapshot(stored.folder().best) == before and summary.best.trial == old_winner_loses.trial
    assert "against the winner's 64" in summary.notes[0]


def test_ctrl_c_in_a_baseline_leaves_one_winner_everywhere(stored, old_winner_loses, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    stored.append(BASELINE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("bench.study.stages.Baselines.train", interrupt)
        stored.run(trials=4, tracking_uri=None)
    summary = stored.folder().read_summary()
    assert (
        winner(stored) == summary.best.trial != old_winner_loses.trial
        and "stopped first" in summary.baselines[0].not_run
    )
    with closing(sqlite3.connect(stored.results / "mlflow.db")) as database:
        champion = database.execute(
            "SELECT tags.value FROM registered_model_aliases JOIN model_versions USING (name, version) "
            "JOIN tags ON tags.run_uuid = run_id AND tags.key = 'trial'"
        ).fetchall()
    assert champion == [(str(summary.best.trial),)]
    assert stored.run(trials=4).baselines[0].test


@pytest.mark.parametrize("moved", [0, 4])
def test_a_publication_that_is_cut_short_is_ended_by_the_next_command(stored, old_winner_loses, monkeypatch, moved):
    replace, count = Path.replace, iter(range(99))

    def dying(source, target):
        if source.parent.name == ".publishing" and next(count) == moved:
            raise SystemExit
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", dying)
        stored.run(trials=4)
    assert winner(stored) == stored.folder().read_summary().best.trial != old_winner_loses.trial
    assert not list(stored.folder().path.glob(".p*"))


def test_a_run_stopped_before_it_publishes_changes_no_result(stored, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = snapshot(stored.folder().path)
    monkeypatch.setattr("bench.study.stages.write_reports", interrupt)
    with pytest.raises(KeyboardInterrupt):
        stored.run(trials=4, min_recall=0.8, positive="down")
    after = snapshot(stored.folder().path)
    assert {path.name for path in before | after if before.get(path) != after.get(path)} == {"study.db", "study.json"}
    report = command("report", "--study", "small", "--results", stored.results)
    assert "used 2 times" in report and "catches" not in report


def test_a_table_that_is_open_in_a_spreadsheet_holds_up_nothing(stored, monkeypatch):
    def as_on_windows(source, target):
        if target == stored.folder().path / "ranking.csv":
            raise PermissionError
        return replace(source, target)

    replace, arguments = Path.replace, ("report", "--study", "small", "--results", stored.results)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert "ranking.new.csv is the new version" in command(*arguments, "--tolerance", 7)
    assert stored.folder().read_summary().tolerance == 0.07
    assert "ranking.new.csv" not in command(*arguments)


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def empty(file):
    file.write_bytes(b"")


@pytest.mark.parametrize("damage", [Path.unlink, empty, cut])
@pytest.mark.parametrize("name", ["study.db", "split.npz"])
def test_a_lost_record_is_named_and_nothing_is_overwritten(stored, name, damage):
    damage(stored.folder().path / name)
    before = snapshot(stored.folder().best)
    with pytest.raises(UserError, match=f"{name}.*restore"):
        stored.run(trials=4)
    assert snapshot(stored.folder().best) == before


@pytest.mark.parametrize(
    ("name", "damage"), [("finals.json", cut), ("finals.json", Path.unlink), ("pictures.json", cut)]
)
def test_lost_finals_are_named_and_held_again(stored, original, capsys, name, damage):
    damage(stored.folder().path / name)
    with pytest.raises(SystemExit, match="2"):
        command("report", "--study", "small", "--results", stored.results)
    assert name in capsys.readouterr().err
    assert stored.run(trials=3).best.test == original[1].best.test


def test_photos_overwritten_in_mid_study_poison_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    study = SmallStudy(tmp_path, draw_stripes(tmp_path / "data"))
    untouched = shutil.copytree(study.data, tmp_path / "untouched")
    (table := tmp_path / "trials.csv").write_text("image_size,epochs\n16,9\n12,8\n")

    def swap_the_classes(trial):
        for one, other in zip(*(sorted(study.data.glob(f"{name}/*")) for name in ("across", "down")), strict=True):
            content = one.read_bytes()
            shutil.copy(other, one)
            other.write_bytes(content)

    with pytest.raises(UserError, match="png has changed since the data was read"):
        study.run(only=table, on_trial=swap_the_classes)
    study.run(only=table, data=untouched, name="shared")
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "fresh"))
    study.run(only=table, data=untouched, name="fresh")
    assert [trial.scores for trial in study.trials("shared")] == [trial.scores for trial in study.trials("fresh")]


def test_from_tries_the_finalists_first_however_costly_and_names_the_rest(stored, original, monkeypatch):
    finalists = [entry.architecture for entry in original[1].ranking if entry.status == "finalist"]
    monkeypatch.setattr(Planner, "allowance", lambda *_: 1e-6)
    summary = stored.run(time=600, trials=len(finalists) - 1, name="new", from_study="small")
    assert [trial.params.architecture for trial in stored.trials("new")] == finalists[:-1]
    assert any(f"'{finalists[-1]}', was not tried" in note for note in summary.notes)


@pytest.mark.parametrize("budget", [{"time": 600}, {"trials": 2}])
def test_an_impossible_latency_is_named_and_the_study_goes_on_when_it_is_raised(study, budget, monkeypatch):
    monkeypatch.setattr(coordinator, "MAX_TOO_SLOW_IN_A_ROW", 5)
    with pytest.raises(UserError, match=r"No network met --max-latency-ms 1e-06: the fastest took"):
        study.run(max_latency_ms=1e-6, **budget)
    assert study.run(trials=2, max_latency_ms=500).trial_counts["complete"] == 2
