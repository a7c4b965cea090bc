import json
import subprocess
import sys
import venv

import onnx
import pytest

from bench.export.onnx_file import add_onnx
from bench.predict.model import load_model
from bench.store.weights import FinalistWeights
from bench.study.export import export_model
from bench.system.errors import UserError

SCRIPTS = {"example.py", "preprocess.py", "benchmark.py"}
FILES = {"model.onnx", "model.safetensors", "model.json", "README.md", "SHA256SUMS", *SCRIPTS}


def export(study, out, **options):
    return export_model("spots", out, results=study.path.parent, **options)


def run_example(python, folder, *photos):
    done = subprocess.run([python, folder / "example.py", *photos], capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_the_folder_is_whole_and_describes_the_model(command, make_study, tmp_path):
    study, out = make_study(classes=("été | <b>", "裂缝"), generated_data=True), tmp_path / "out"
    output = command("export", "--study", "spots", "--out", out, "--results", study.path.parent)
    assert {path.name for path in out.iterdir()} == FILES
    assert "trial 3" in output.out and "generated images" in output.out

    graph = onnx.load(out / "model.onnx")
    onnx.checker.check_model(graph)
    assert json.loads({entry.key: entry.value for entry in graph.metadata_props}["classes"]) == ["été | <b>", "裂缝"]
    card = (out / "README.md").read_text(encoding="utf-8")
    for fact in ("80.12% to 95.34%", "0.25 ms", "generated images", r"été \| \<b\>", "abc123", "test set 2 times"):
        assert fact in card
    assert "/home/someone" not in card


def test_the_example_answers_as_the_package_does(make_study, photo, tmp_path):
    study = make_study(positive="spot", threshold=0.2, temperature=1.5)
    photos = [tmp_path / f"{shade}.png" for shade in (0, 150, 220)]
    for path in photos:
        photo((5, 5), shade=int(path.stem)).save(path)
    answers = run_example(sys.executable, export(study, tmp_path / "out").folder, *photos)
    assert [answer["label"] for answer in answers] == ["spot", "spot", "clean"]
    for answer, prediction in zip(answers, load_model(study.best).predict(photos), strict=True):
        assert answer["probabilities"] == pytest.approx(prediction.probabilities, abs=1e-6)


def test_the_fastest_is_exported_over_an_earlier_export(make_study, tmp_path):
    study, out = make_study(), tmp_path / "out"
    out.mkdir()
    export(study, out)
    (out / "__pycache__").mkdir()
    export(study, out, pick="fastest")
    assert load_model(out).description.trial == 5


def test_a_finalist_that_borrows_its_weights_is_exported_whole(make_study, monkeypatch, tmp_path):
    monkeypatch.setattr("bench.store.weights.FEWEST_BYTES_BORROWED", 1)
    study, shared = make_study(), FinalistWeights()
    whole = (study.best / "model.safetensors").read_bytes()
    for trial in (3, 5):
        (study.kept_model(trial) / "model.safetensors").write_bytes(shared.to_store(trial, whole))
    assert (study.kept_model(5) / "model.safetensors").stat().st_size < len(whole)
    assert (export(study, tmp_path / "out", pick=5).folder / "model.safetensors").read_bytes() == whole


def test_without_a_fastest_pick_the_remedy_is_named(make_study, tmp_path):
    with pytest.raises(UserError, match="--pick best"):
        export(make_study(fastest=None), tmp_path / "out", pick="fastest")


def test_a_trial_without_weights_is_trained_again(command, make_study, make_model, monkeypatch, tmp_path):
    def retrain(folder, trial, into, progress, last_fit_on, tested):
        for file in make_model(trial=trial, training="Trained again for this export.").iterdir():
            file.rename(into / file.name)

    monkeypatch.setattr("bench.study.retrain.retrain", retrain)
    results = make_study().path.parent
    output = command("export", "--study", "spots", "--out", tmp_path / "out", "--trial", 0, "--results", results)
    assert "trial 0" in output.out and "Trained again" in output.out
    assert "Trained again" in (tmp_path / "out" / "README.md").read_text(encoding="utf-8")


def test_nothing_of_the_users_is_overwritten(make_study, tmp_path):
    study, out = make_study(), tmp_path / "out"
    export(study, out)
    for name in ("notes.txt", "example.py"):
        (out / name).write_text("mine")
        before = contents(out)
        with pytest.raises(UserError, match=name):
            export(study, out)
        assert contents(out) == before
        (out / name).unlink()
    for theirs in (study.best, study.summary):
        with pytest.raises(UserError, match="new or empty folder"):
            export(study, theirs)


def test_an_export_that_disagrees_with_torch_is_not_written(make_study, make_model, monkeypatch, tmp_path):
    def add_wrong_onnx(folder):
        other = make_model(temperature=1.1)
        add_onnx(other)
        (other / "model.onnx").rename(folder / "model.onnx")

    monkeypatch.setattr("bench.study.export.add_onnx", add_wrong_onnx)
    with pytest.raises(UserError, match="differ"):
        export(make_study(), tmp_path / "exports" / "out")
    assert not any((tmp_path / "exports").iterdir())


@pytest.mark.slow
def test_the_example_runs_without_torch_or_this_package(make_study, photo, tmp_path):
    folder = export(make_study(), tmp_path / "out").folder
    builder = venv.EnvBuilder(with_pip=True)
    builder.create(tmp_path / "venv")
    python = builder.ensure_directories(tmp_path / "venv").env_exe
    subprocess.run([python, "-m", "pip", "install", "--quiet", "onnxruntime", "numpy", "pillow"], check=True)
    assert subprocess.run([python, "-c", "import torch"], capture_output=True).returncode
    photo((5, 5)).save(tmp_path / "spot.jpg")
    assert run_example(python, folder, tmp_path / "spot.jpg")[0]["label"] == "spot"
    subprocess.run([python, folder / "benchmark.py", "--seconds", "0.01", "--threads", "1"], check=True)
