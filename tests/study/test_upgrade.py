"""What each release stored opens in this one. The release itself, from git's history, writes the studies."""

import csv
import io
import os
import subprocess
import sys
import tarfile

import pytest
from PIL import Image

import bench
from tests.studies import BACKBONE, BASELINE, ROOT, SmallStudy, command, draw_stripes, predicted

pytestmark = pytest.mark.slow
RELEASES = {"0.1.0": "f0ee37c"}
STUDIES = {"cnn": {"min_recall": 0.9, "positive": "down"}, "pretrained": {}}
STORING = """
import bench
from bench.cli import main
assert not bench.__file__.startswith({root!r})
for family, aim in {studies!r}.items():
    bench.run_study("small.toml", data="data", trials=2, family=family, name=family, workers=1, quiet=True, **aim)
    bench.export_model(family, family + "-model")
    main(["predict", family + "-model", "data/test", "--csv", family + ".csv"])
bench.run_study("small.toml", data="data", only="rows.csv", name="listed", workers=1, tracking_uri="off", quiet=True)
"""


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASES[request.param]], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"release {request.param} is not in this checkout's history")
    release, home = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("old")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(release)
    draw_stripes(home / "data/train", noise=120)
    draw_stripes(home / "data/test", (30, 30), seed=1, noise=120)
    # That release left out a photo with damaged EXIF, which is now read.
    Image.effect_noise((16, 16), 50).save(home / "data/train/down/exif.png", exif=b"garbled!garbled!")
    study = SmallStudy(home, home / "data")
    study.append(BACKBONE + "fine_tune = []\n" + BASELINE)
    (home / "rows.csv").write_text("conv_layers,epochs\n1,2\n")
    program = STORING.format(root=str(ROOT / "bench"), studies=STUDIES)
    subprocess.run([sys.executable, "-c", program], cwd=home, env=os.environ | {"PYTHONPATH": str(release)}, check=True)
    return study


@pytest.mark.parametrize("family", STUDIES)
def test_a_stored_study_and_its_model_report_export_predict_and_go_on(old, family, tmp_path):
    with (old.home / f"{family}.csv").open(encoding="utf-8-sig") as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    folder, trials = old.folder(family), old.trials(family)
    before = folder.read_summary()
    assert before.format_version == before.data.audit.unreadable.count == 1

    report = command("report", "--study", family, "--results", old.results)
    after = folder.read_summary()
    assert [(e.trial, e.test and e.test.confusion) for e in after.ranking] == [
        (e.trial, e.test and e.test.confusion) for e in before.ranking
    ]
    assert after.baselines[0].test.errors == before.baselines[0].test.errors
    assert ("Run the study's command again" in report) == (family == "cnn")

    bench.export_model(family, tmp_path / "model", results=old.results)
    for model in (old.home / f"{family}-model", folder.path, tmp_path / "model"):
        assert [row["label"] for row in predicted(model, old.data / "test", tmp_path)] == labels

    continued = old.run(trials=3, family=family, name=family, tracking_uri=None, **STUDIES[family])
    assert old.trials(family)[: len(trials)] == trials and continued.test_uses == 2
    assert before.best.trial in [entry.trial for entry in continued.ranking if entry.status == "finalist"]
    rows = predicted(folder.path, old.data / "test", tmp_path)
    assert continued.best.test.errors == sum(row["correct"] == "False" for row in rows)


def test_a_stored_study_of_listed_trials_knows_its_table(old, tmp_path):
    trials = old.trials("listed")
    (tmp_path / "other.csv").write_text("conv_layers,epochs\n2,2\n")
    with pytest.raises(bench.UserError, match="the table of --only"):
        old.run(only=tmp_path / "other.csv", name="listed")
    assert old.run(only=old.home / "rows.csv", name="listed").test_uses == 1 and old.trials("listed") == trials
