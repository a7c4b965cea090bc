"""`export --int8` and `benchmark`, on one real study."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import bench
from bench.export.int8_file import in_int8
from bench.export.int8_products import with_int8_products
from bench.store.manifest import Manifest
from tests.studies import SmallStudy, command, draw_stripes, predicted
from tests.tracking.store import Store

BRIEF = ["--seconds", "0.01", "--threads", "1", "--batch-sizes", "1", "3"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("int8")
    draw_stripes(home / "data/train", (60, 60), noise=90)
    draw_stripes(home / "data/test", seed=1, noise=90)
    study = SmallStudy(home, home / "data")
    study.run(trials=2, min_recall=0.8, positive="down", tolerance=20)
    return study


@pytest.fixture(scope="module")
def exported(trained):
    return bench.export_model("small", trained.home / "model", int8=True, results=trained.results)


@pytest.fixture
def study(trained, exported, tmp_path):
    """A copy to change."""
    copy = SmallStudy(tmp_path, trained.data)
    shutil.copytree(trained.results, copy.results)
    return copy


def test_every_figure_is_that_of_the_int8_file(trained, exported, tmp_path):
    folder, about, winner = exported.folder, exported.description, trained.folder().read_summary().best
    assert onnx.TensorProto.INT8 in {weight.data_type for weight in onnx.load(folder / "model.onnx").graph.initializer}
    assert about == bench.load_model(folder).description
    assert (about.latency.precision, about.latency.megabytes) == ("int8", (folder / "model.onnx").stat().st_size / 1e6)

    rows = predicted(folder, trained.data / "test", tmp_path)
    flagged = [row["true_label"] for row in rows if row["label"] == "down"]
    point = about.operating_point
    assert about.test.errors == sum(row["correct"] == "False" for row in rows)
    assert (point.test.caught, point.test.false_alarms) == (flagged.count("down"), flagged.count("across"))
    loss = -np.mean(np.log([float(row[row["true_label"]]) for row in rows]))
    assert about.test.scores.loss == pytest.approx(loss, rel=1e-5) != winner.test.scores.loss

    assert about.threshold == point.threshold != winner.operating_point.threshold
    assert point.out_of_fold.positives == winner.operating_point.out_of_fold.positives
    assert point.out_of_fold.recall.value >= 0.8
    stored = {entry.key: json.loads(entry.value) for entry in onnx.load(folder / "model.onnx").metadata_props}
    assert (stored["threshold"], stored["precision"]) == (about.threshold, "int8")
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert "The int8 file got" in card and "Size of model.onnx" in card and "test set 2 times" in card


def test_an_int8_folder_runs_nothing_but_its_file(trained, exported, tmp_path):
    folder = shutil.copytree(exported.folder, tmp_path / "model")
    with pytest.raises(bench.UserError, match="int8 model"):
        bench.load_model(folder, device="cuda")
    shutil.copyfile(trained.folder().best / "model.onnx", folder / "model.onnx")
    with pytest.raises(bench.UserError, match="not the model"):
        bench.load_model(folder)
    (folder / "model.onnx").unlink()
    with pytest.raises(bench.UserError, match=r"missing: export the model again\.$"):
        bench.load_model(folder)


def test_too_great_a_loss_is_refused_before_the_test_set_is_used(study, monkeypatch, tmp_path):
    def with_classes_swapped(model, images):
        last = [node for node in model.graph.node if node.op_type == "Gemm"][-1]
        for weight in (weight for weight in model.graph.initializer if weight.name in last.input):
            weight.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(weight), weight.name))
        return in_int8(model, images)

    monkeypatch.setattr("bench.study.int8.in_int8", with_classes_swapped)
    command("report", "--study", "small", "--results", study.results, "--tolerance", 1)
    uses = Manifest.read(study.folder()).test_uses
    with pytest.raises(bench.UserError, match=r"falls from .* the tolerance is 1, so nothing was exported"):
        bench.export_model("small", tmp_path / "out/model", int8=True, results=study.results)
    assert Manifest.read(study.folder()).test_uses == uses and not any((tmp_path / "out").iterdir())


def test_a_trial_that_is_trained_again_is_tested_once_and_validated_on_unseen_images(study, tmp_path):
    folder = study.folder()
    summary, uses = folder.read_summary(), Manifest.read(folder).test_uses
    shutil.rmtree(folder.finalists)
    rival = next(trial.number for trial in study.trials() if trial.number != summary.best.trial)
    about = bench.export_model("small", tmp_path / "out", pick=rival, int8=True, results=study.results).description
    assert Manifest.read(folder).test_uses == uses + 1 and about.operating_point.test
    assert about.quantisation.validation_images + about.test.trained_on <= 120


def answers(model, pixels):
    import onnxruntime

    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"pixels": pixels})[0]


def test_an_image_of_a_transformer_gets_the_same_answer_in_any_batch():
    random = np.random.default_rng(0)
    weights = {"flat": np.array([0, -1]), "dense": random.normal(0, 0.002, (48, 3)).astype(np.float32)}
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Reshape", ["floats", "flat"], ["rows"]),
        helper.make_node("MatMul", ["rows", "dense"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["probabilities"]),
    ]
    ends = [
        [helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, ["batch", 4, 4, 3])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["batch", 3])],
    ]

    def products():
        graph = helper.make_graph(nodes, "products", *ends, [numpy_helper.from_array(v, k) for k, v in weights.items()])
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)

    pixels = np.stack([random.integers(0, top, (4, 4, 3), np.uint8) for top in (30, 200)])
    shipped, method = in_int8(products(), pixels)
    onnx.checker.check_model(shipped)
    assert method == "dynamic" and answers(shipped, pixels) == pytest.approx(answers(products(), pixels), abs=0.01)
    for model, is_independent in ((shipped, True), (with_int8_products(products()), False)):
        assert np.array_equal(answers(model, pixels)[0], answers(model, pixels[:1])[0]) == is_independent


def read_rows(file):
    with file.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def test_timings_reach_the_table_the_report_and_mlflow_by_device(study, exported, monkeypatch, tmp_path):
    folder, table = study.folder(), tmp_path / "timings.csv"
    store = f"sqlite:///{study.results / 'mlflow.db'}"
    options = [*BRIEF, "--results", study.results, "--csv", table]
    assert "Wrote" in command("benchmark", folder.path, *options, "--tracking-uri", "off")
    rows = read_rows(table)
    engines = [("onnxruntime", "float32"), ("onnxruntime", "int8"), ("torch", "float32")]
    assert [(row["runtime"], row["precision"], row["batch_size"]) for row in rows if " " not in row["runtime"]] == [
        (*engine, batch_size) for engine in engines for batch_size in "13"
    ]
    for row in rows:
        assert 0 < float(row["median_ms"]) <= float(row["p95_ms"]) and float(row["decoding_images_per_second"]) > 0
    # Each has a process of its own, without the torch that this one holds.
    assert float(rows[0]["memory_mb"]) < float(rows[-1]["memory_mb"]) / 2

    monkeypatch.setattr("bench.export.benchmark.processor_name", lambda: "<Edge> box")
    command("benchmark", exported.folder, *options, "--tracking-uri", store)
    assert [row["precision"] for row in read_rows(table)] == ["int8", "int8"]
    summary, page = folder.read_summary(), folder.report.read_text(encoding="utf-8")
    assert len(summary.benchmarks) == len(rows) + 2 and summary.tolerance == 0.2
    assert "On &lt;Edge&gt; box" in page and f"On {rows[0]['device']}" in page
    runs = {run.data.tags["device"]: run for run in Store.of(folder).runs("tags.kind = 'benchmark'", "small")}
    assert runs.keys() == {"<Edge> box", rows[0]["device"]}
    median = runs["<Edge> box"].data.metrics["onnxruntime/int8/threads_1/batch_3/median_ms"]
    assert median == float(read_rows(table)[1]["median_ms"])

    folder.benchmarks.write_text("{")
    assert "delete it and run `benchmark` again" in command("report", "--study", "small", "--results", study.results)


def test_the_exported_script_overwrites_nothing_and_its_table_can_be_brought_back(study, exported, refusal, tmp_path):
    program = [sys.executable, "-B", exported.folder / "benchmark.py", *BRIEF, "--csv", tmp_path / "box.csv"]
    assert "Decoded/s" in subprocess.run(program, capture_output=True, text=True, check=True).stdout
    rows = read_rows(tmp_path / "box.csv")
    assert [(row["precision"], row["batch_size"]) for row in rows] == [("int8", "1"), ("int8", "3")]
    assert "another name" in subprocess.run(program, capture_output=True, text=True).stderr
    assert read_rows(tmp_path / "box.csv") == rows

    options = ["--from", tmp_path / "box.csv", "--results", study.results]
    command("benchmark", exported.folder, *options)
    kept = study.folder().read_summary().benchmarks
    assert [one.p95_ms for one in kept] == [float(row["p95_ms"]) for row in rows]
    assert "another model" in refusal("benchmark", study.folder().best, *options)


def test_mistakes_in_a_benchmark_get_one_line(exported, refusal, tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    for arguments, message in {
        ("--csv", tmp_path / "mine.csv"): "not a table that `benchmark` wrote",
        ("--photo", tmp_path / "mine.csv"): "Cannot read",
        ("--from", tmp_path / "mine.csv"): "not a table",
        ("--threads", "0"): "not a whole number above 0",
        ("--runtimes", "torch"): "Nothing could be timed",
        (tmp_path,): "not a model folder",
    }.items():
        assert message in refusal("benchmark", exported.folder, *arguments)
