import hashlib
import json
import shutil

import pytest
from mlflow import MlflowClient

from bench.families.cnn import CnnParams
from bench.families.pretrained import PretrainedParams
from bench.store.study_folder import StudyFolder
from bench.tracking import study_runs
from bench.tracking.mirror import Mirror
from bench.tracking.saved_view import VIEW_TAG
from tests.tracking.samples import STUDY_FILES, summary, trial, write_study_files
from tests.tracking.store import Store, write


def test_every_trial_is_a_marked_child_with_its_parameters_curves_and_timing(folder):
    ended = [trial(1, "pruned"), trial(2, "failed", error="x" * 9000), trial(3, "cut_off"), trial(4, baseline="recipe")]
    write(folder, trial(0), *ended)
    store = Store.of(folder)
    children = store.children()
    assert [(run.info.run_name, run.info.status, run.data.tags["state"]) for run in children] == [
        ("#0 cnn 4 flatten 16px", "FINISHED", "complete"),
        ("#1 cnn 4 flatten 16px (pruned)", "KILLED", "pruned"),
        ("#2 cnn 4 flatten 16px (failed)", "FAILED", "failed"),
        ("#3 cnn 4 flatten 16px (cut off)", "KILLED", "cut_off"),
        ("baseline recipe", "FINISHED", "complete"),
    ]
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {store.parent().info.run_id}
    first = children[0]
    assert (first.info.start_time, first.info.end_time) == (1_700_000_000_000, 1_700_000_002_000)
    assert {"conv_layers": "1", "learning_rate": "0.001", "seed": "7"}.items() <= first.data.params.items()
    assert {"val_accuracy": 0.625, "train_seconds": 2, "busy_latency_ms": 0.7}.items() <= first.data.metrics.items()
    assert first.data.tags["device"] == "Some CPU"
    curve = store.get_metric_history(first.info.run_id, "epoch/val_f1")
    assert [(point.step, point.value) for point in curve] == [(1, 0.25), (2, 0.5), (3, 0.75)]


class WithOwnArgument(CnnParams):
    @property
    def in_effect(self):
        return super().in_effect | {"ker`nel": self.layer_size}


def test_trials_of_any_families_share_their_parameters_and_the_view_shows_those_that_vary(folder):
    kinds = [WithOwnArgument(layer_size=3), WithOwnArgument(layer_size=5), PretrainedParams(backbone="b", head="ridge")]
    trials = [trial(number).model_copy(update={"params": params}) for number, params in enumerate(kinds)]
    write(folder, *trials[:2])
    write(folder, *trials, summary("walls"))
    store = Store.of(folder)
    first, second, ridge = (run.data.params for run in store.children())
    assert first.keys() == second.keys() == ridge.keys()
    assert (first["backbone"], first["ker_nel"], ridge["ker_nel"], ridge["epochs"]) == ("n/a", "3", "n/a", "0")
    view = json.loads(json.loads(store.get_experiment_by_name("walls").tags[VIEW_TAG])["state"])
    assert view["selectedColumns"][-2:] == ["params.`family`", "params.`ker_nel`"]
    assert view["compareRunCharts"][0]["selectedParams"][-2:] == ["epochs", "family"]


def test_the_experiment_links_to_the_report_unless_the_user_has_described_it(folder):
    write(folder, trial(0))
    store = Store.of(folder)
    experiment, key = store.get_experiment_by_name("walls"), "mlflow.note.content"
    assert f"/runs/{store.parent().info.run_id}/artifacts/report.html" in experiment.tags[key]
    store.set_experiment_tag(experiment.experiment_id, key, "Our walls")
    write(folder, trial(0), summary("walls"))
    assert store.get_experiment_by_name("walls").tags[key] == "Our walls"


def test_a_curve_longer_than_one_batch_arrives_whole(folder):
    write(folder, trial(0, epochs=300))
    store = Store.of(folder)
    assert len(store.get_metric_history(store.children()[0].info.run_id, "epoch/val_loss")) == 300


def test_a_continued_study_keeps_its_parent_and_logs_each_trial_once(folder, monkeypatch):
    monkeypatch.setattr(study_runs, "_PAGE", 2)
    write(folder, *map(trial, range(5)), summary("walls"))
    store = Store.of(folder)
    write(folder, *map(trial, range(5)))
    assert (store.parent().info.status, store.parent().info.run_name) == ("FINISHED", "walls")
    write(folder, *map(trial, range(7)))
    assert store.numbers() == list(range(7))
    assert (store.parent().info.status, store.parent().info.run_name) == ("KILLED", "walls (unfinished)")


def test_a_remade_study_gets_a_parent_of_its_own(folder):
    write(folder, trial(0))
    write(folder, trial(0), study_id="second")
    assert len({run.data.tags["mlflow.parentRunId"] for run in Store.of(folder).children()}) == 2


def losing_its_answer(call):
    def lose_answer(client, *arguments, **options):
        call(client, *arguments, **options)
        if "tags" not in options:  # The parent's tags are written first, on every attempt.
            raise TimeoutError

    return lose_answer


def test_a_write_whose_answer_is_lost_is_not_made_twice(folder, monkeypatch):
    messages = (trial(0), trial(1), summary("walls"))
    steps = ["create_run", "log_batch", "set_terminated", "log_artifact", "create_registered_model"]
    for step in [*steps, "create_logged_model", "log_model_artifacts", "create_model_version"]:
        with monkeypatch.context() as patch, pytest.raises(TimeoutError):
            patch.setattr(MlflowClient, step, losing_its_answer(getattr(MlflowClient, step)))
            write(folder, *messages)
    write(folder, *messages)
    store = Store.of(folder)
    assert [run.info.status for run in store.runs()] == ["FINISHED"] * 3
    assert len(store.get_metric_history(store.children()[0].info.run_id, "epoch/val_loss")) == 3
    assert len(store.search_model_versions()) == 1
    (model,) = store.search_logged_models([store.parent().info.experiment_id])
    assert [metric.value for metric in model.metrics if metric.key == "test_f1"] == [0.875]
    assert model.params["conv_layers"] == "1"


def test_a_run_that_a_server_made_late_is_removed(folder):
    write(folder, trial(0))
    store = Store.of(folder)
    (whole,) = store.children()
    store.create_run(whole.info.experiment_id, whole.info.start_time, whole.data.tags)
    write(folder, trial(0))
    assert [run.info.run_id for run in store.children()] == [whole.info.run_id]


@pytest.mark.parametrize("deleted", ["experiment", "parent", "child"])
def test_what_was_deleted_in_mlflow_comes_back(folder, deleted):
    write(folder, trial(0))
    store = Store.of(folder)
    if deleted == "experiment":
        store.delete_experiment(store.parent().info.experiment_id)
    else:
        store.delete_run((store.parent() if deleted == "parent" else store.children()[0]).info.run_id)
    write(folder, trial(0), trial(1), summary("walls"))
    assert store.numbers() == [0, 1]
    assert store.parent().info.status == "FINISHED"


def test_the_end_of_a_study_reaches_the_parent_and_the_finalists(folder):
    trials = [trial(0), trial(1), trial(2), trial(3, baseline="recipe")]
    write(folder, *trials, summary("walls", baseline=3), tags={"seed": "0"})
    store = Store.of(folder)
    parent, children = store.parent(), store.children()
    assert store.files(parent) == ["best", *STUDY_FILES]
    assert {"fingerprint": "f00d", "version.torch": "2.14.1", "seed": "0"}.items() <= parent.data.tags.items()
    assert [run.data.tags.get("standing") for run in children] == ["best", "fastest", None, None]
    assert [run.data.metrics.get("test_accuracy") for run in children] == [0.875, 0.875, None, 0.875]
    assert {"finals_score_low": 0.75, "idle_latency_ms": 0.4}.items() <= children[0].data.metrics.items()

    write(folder, *trials, summary("walls", finalists=(2, 1), test_uses=2))
    assert [run.data.tags.get("standing") for run in store.children()] == ["former finalist", "fastest", "best", None]


def test_the_champion_moves_only_when_the_answers_would(folder):
    def champion(**model):
        write_study_files(folder, **model)
        write(folder, trial(0), summary("walls"))
        return int(Store.of(folder).get_model_version_by_alias("walls", "champion").version)

    assert [champion(), champion(), champion(weights=b"other"), champion(threshold=0.2), champion()] == [1, 1, 2, 3, 1]


def test_a_model_that_an_earlier_release_stored_keeps_its_digest(folder):
    file = folder.best / "model.json"
    stored = json.loads(file.read_bytes())
    del stored["preprocessing"]["brightness"]
    file.write_text(json.dumps(stored))
    write(folder, trial(0), summary("walls"))
    deciding = ("blueprint", "classes", "preprocessing", "temperature", "positive", "threshold")
    text = json.dumps({name: stored[name] for name in deciding}, separators=(",", ":"), ensure_ascii=False)
    (version,) = Store.of(folder).search_model_versions()
    assert version.tags["digest"] == hashlib.sha256(b"weights" + text.encode()).hexdigest()


def test_local_artifacts_share_the_studys_weights_and_a_new_winner_leaves_the_old_version_alone(folder):
    for winner in (b"first", b"second"):
        shutil.rmtree(folder.best)
        write_study_files(folder, weights=winner)
        (folder.best / "model.onnx").write_bytes(winner + b" as a graph")
        write(folder, trial(0), summary("walls"))
    artifacts = folder.path.parent / "mlflow-artifacts"
    graphs, (weights,) = (list(artifacts.rglob(name)) for name in ("model.onnx", "model.safetensors"))
    assert weights.samefile(folder.best / "model.safetensors")
    assert [graph.read_bytes() for graph in graphs if not graph.samefile(folder.best / "model.onnx")] == [
        b"first as a graph"
    ]
    assert len(graphs) == 3


def test_users_text_in_names_keys_and_paths(tmp_path):
    name = 'it\'s "50%" a:b/../`裂缝`'
    folder = StudyFolder(tmp_path / "a b%20?#é'" / "walls")
    write_study_files(folder)
    for _ in range(2):
        write(folder, trial(0, baseline=name), summary(name), study_id=name, name=name, tags={name * 30: name * 999})
    store = Store.of(folder)
    assert store.numbers(name) == [0]
    assert store.files(store.parent(name)) == ["best", *STUDY_FILES]
    assert len(store.search_model_versions()) == 1
    assert list(tmp_path.iterdir()) == [folder.path.parent]


def test_a_moved_results_folder_takes_its_artifacts_along(folder, tmp_path):
    with Mirror(folder, None) as mirror:  # In a process of its own, since MLflow remembers where it put artifacts.
        mirror.begin("first", "walls", {}, [trial(0)])
        mirror.finish(summary("walls"))
        assert mirror.close(30) is None
    moved = StudyFolder(shutil.move(folder.path.parent, tmp_path / "moved") / "walls")
    write(moved, trial(0), trial(1), summary("walls"))
    store = Store.of(moved)
    assert not folder.path.parent.exists()
    assert store.files(store.parent()) == ["best", *STUDY_FILES]
    assert store.get_model_version_download_uri("walls", "1").startswith(moved.path.parent.as_uri())
