"""One tiny suite, which also serves the tests of what Python gets."""

import json
import pickle
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bench
from bench.config.options import Options
from bench.families.cnn import Cnn
from bench.search.fitting import Fitting
from bench.search.watcher import Watcher
from bench.store.manifest import read_split
from bench.store.study_folder import StudyFolder
from bench.store.suite import SuiteRecord
from bench.store.summary import Summary
from bench.study.suite_table import fill_table
from tests.studies import ROOT, SMALL_SPACE, SmallStudy, command, draw_stripes, snapshot

NAMES = ["square", "wide"]
OPTIONS = {"trials": 2, "tracking_uri": "off", "workers": 1, "device": "cpu", "quiet": True}


@pytest.fixture(scope="module")
def suite(tmp_path_factory, stripes):
    """It is interrupted in its second study, and resumed."""
    home = tmp_path_factory.mktemp("suite")
    for file in draw_stripes(home / "wide", (20, 20), seed=1).rglob("*.png"):
        Image.open(file).resize((32, 16)).save(file)
    files = [home / f"{name}.toml" for name in NAMES]
    files[0].write_text(f"{SMALL_SPACE}\n[data]\npath = '{stripes}'")
    wide = SMALL_SPACE.replace("[4, 8]", "6").replace('"horizontal"', '"vertical"')
    files[1].write_text(f"{wide}aspect_ratio = 2\n[data]\npath = 'wide'")
    results, trained, fitted, job = home / "results", [], [], Fitting.job

    def interrupt(trial):
        trained.append(trial)
        if len(trained) == 3:
            raise KeyboardInterrupt

    def watched_job(self, params, train, validation, seed, **task):
        fitted.append((self.data.fingerprint, params, train, validation, seed))
        return job(self, params, train, validation, seed, **task)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Fitting, "job", watched_job)
        with pytest.raises(KeyboardInterrupt):
            bench.run_suite(files, results=results, on_trial=interrupt, **OPTIONS)
        first = snapshot(results / "square")
        result = bench.run_suite(files, results=results, on_trial=interrupt, **OPTIONS)
    return SimpleNamespace(files=files, results=results, result=result, trained=trained, fitted=fitted, first=first)


def test_an_interrupted_suite_goes_on_where_it_was(suite):
    assert len(suite.trained) == 4 and snapshot(suite.results / "square") == suite.first


def test_the_table_has_no_holes_and_each_network_takes_its_datasets_shape_and_flips(suite):
    cells, winners = suite.result.cells, [study.best.params for study in suite.result.studies.values()]
    assert set(cells.state) == {"measured"} and len(cells) == 2 * len(suite.result.ranking) >= 4
    assert {params.layer_size for params in winners} <= set(cells.layer_size)
    assert set(zip(cells.dataset, cells.aspect_ratio, cells.flips, strict=True)) == {
        ("square", 1, "horizontal"),
        ("wide", 2, "vertical"),
    }
    regrets = cells.groupby("architecture").regret.mean()
    assert regrets[suite.result.pick] == pytest.approx(regrets.min())


def test_a_column_shares_its_folds_and_uses_no_test_image_and_no_earlier_seed(suite):
    record = SuiteRecord.read(suite.results, NAMES)
    runs = [len(column.images.folds) * (max(column.images.folds[0]) + 1) for column in record.columns]
    table = suite.fitted[-sum(runs) * len(record.nominees) :]
    assert not {seed for *_, seed in table} & {seed for *_, seed in suite.fitted[: -len(table)]}
    for column in record.columns:
        test, folds = read_split(StudyFolder(suite.results / column.name)).test, {}
        for _, params, train, held_out, _ in (run for run in table if run[0] == column.data.fingerprint):
            assert not np.isin([*train, *held_out], test).any() and not np.isin(train, held_out).any()
            folds.setdefault(params.architecture, []).append(held_out.tolist())
        assert len(folds) == len(record.nominees) and len(set(map(repr, folds.values()))) == 1


def test_a_completed_suite_trains_nothing_and_report_gives_its_verdict(suite, monkeypatch):
    monkeypatch.delattr(Fitting, "job")
    options = ["--trials", 2, "--tracking-uri", "off", "--workers", 1, "--device", "cpu", "--results", suite.results]
    assert suite.result.headline in command("--study", *suite.files, *options)
    suite.result.page.unlink()
    assert suite.result.headline in command("report", "--study", *NAMES[::-1], "--results", suite.results)
    assert 'href="wide/report.html"' in suite.result.page.read_text("utf-8")
    assert "--trials 2" in command("list", "--results", suite.results).partition("Suites in")[2]


def test_under_a_clock_the_time_is_kept_and_a_network_that_cannot_be_built_is_a_failed_cell(
    suite, tmp_path, monkeypatch
):
    size = Cnn.size

    def faulty(self, blueprint, features):
        if blueprint.params.layer_size == 6:
            raise ZeroDivisionError("in the user's code")
        return size(self, blueprint, features)

    monkeypatch.setattr(Cnn, "size", faulty)
    # Far more epochs than fit, so that only the clock can end a run.
    monkeypatch.setattr("bench.study.suite_table.carried", lambda params, _: params.with_rounds(10_000))
    for name in NAMES:
        shutil.copytree(suite.results / "square", tmp_path / name)
    winners = [one for one in SuiteRecord.read(suite.results, NAMES).nominees if one.wins_in]
    monkeypatch.setattr("bench.study.suite_table.nominate", lambda _: winners)
    options, started = Options(results=tmp_path, time=8, workers=2, device="cpu"), time.time()
    folders = [StudyFolder(tmp_path / name) for name in NAMES]
    fill_table(SuiteRecord(command=""), folders, options, started + 8, False, Watcher())
    assert time.time() - started < 8
    [column] = SuiteRecord.read(tmp_path, NAMES).columns
    assert column.studies == NAMES
    paced, failed = column.attempts
    assert (failed.gap, failed.reason) == ("failed", "in the user's code")
    assert paced.answers and paced.params.epochs < 10_000 and 0.5 < paced.train_seconds / column.allowance < 1.5


def test_studies_that_were_not_a_suite_share_a_table_only_for_the_same_test_images(suite, tmp_path):
    for name, source in (("cpu", "square"), ("gpu", "square"), ("wide", "wide")):
        shutil.copytree(suite.results / source, tmp_path / name)
    output = command("report", "--study", "cpu", "gpu", "wide", "--results", tmp_path)
    assert "On the same test images: cpu and gpu " in output and "was never tried in cpu and gpu" in output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": "photos"}, "--data is for one study"),
        ({"from_study": "old"}, "--from is for one study"),
        ({"name": "mine"}, "--name is for one study"),
        ({"studies": "cracks"}, "two or more studies"),
        ({"studies": ["cracks", "cracks"]}, "Two of the studies are named 'cracks'"),
        ({"studies": ["cracks-demo", "crakcs"]}, "did you mean 'cracks'"),
        ({"studies": ["default", "cracks-demo"]}, "default: The study default has no data"),
    ],
)
def test_a_mistake_is_refused_before_any_study_runs(change, message, tmp_path):
    with pytest.raises(bench.UserError, match=message):
        bench.run_suite(**{"studies": ["cracks-demo", "digits"], "results": tmp_path} | change)
    assert not list(tmp_path.iterdir())


def test_a_loaded_study_has_the_tables_of_its_files_and_short_views(suite):
    study = bench.load_study("wide", suite.results)
    for frame, file in ((study.trials, "trials.csv"), (study.ranking, "ranking.csv")):
        stored = pd.read_csv(study.path / file).drop(columns="generated_data")
        pd.testing.assert_frame_equal(frame.select_dtypes("number"), stored.select_dtypes("number"))
    assert study.ranking.architecture[0] == study.best.architecture == bench.load_study(study.path).best.architecture
    for shown in (study, suite.result):
        assert len(repr(shown)) < 200 and "<table" in shown._repr_html_()
    with pytest.raises(bench.UserError, match="There is no study 'absent'"):
        bench.load_study("absent", suite.results)


def test_a_study_of_arrays_goes_on_and_its_result_is_still_a_summary(tmp_path, stripes):
    files = sorted(stripes.rglob("*.png"))
    images, labels = np.stack([Image.open(file) for file in files]), pd.Series([file.parent.name for file in files])
    study = SmallStudy(tmp_path, (images[::2], labels[::2]))
    study.run(trials=1, test_data=(images[1::2], labels[1::2]))
    # The same pixels in another form are the same data.
    tests = list(map(Image.fromarray, images[1::2])), list(labels[1::2])
    result = study.run(trials=2, data=(images[::2].transpose(0, 3, 1, 2) / 255, labels[::2]), test_data=tests)
    assert result.data.counts["test"] == [20, 20] and result.trials.trial.tolist() == [0, 1]
    assert len(list(study.results.rglob("*.zip"))) == 2

    assert isinstance(result, Summary) and result == study.folder().read_summary() == pickle.loads(pickle.dumps(result))
    assert json.loads(result.model_dump_json()) == json.loads(study.folder().summary.read_text("utf-8"))
    assert result.ranking[0] is result.best and [entry.rank for entry in result.ranking] == list(result.ranking["rank"])
    assert isinstance(result.ranking.head(), pd.DataFrame) and len(str(result)) < 200

    shutil.rmtree(study.folder().kept_model(loser := 1 - result.best.trial), ignore_errors=True)
    command("export", "--study", "small", "--results", study.results, "--trial", loser, "--out", tmp_path / "model")
    assert (tmp_path / "model" / "model.safetensors").is_file()


def test_importing_the_package_imports_nothing_heavy():
    program = "import sys, bench; assert 'load_study' in dir(bench); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True, cwd=ROOT)
    assert not {"pydantic", "numpy", "pandas", "torch"} & set(imported.stdout.split())
