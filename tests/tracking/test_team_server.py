import os

import pytest

from bench.tracking.mirror import Mirror
from tests.tracking.programs import free_port, serving, wait_until
from tests.tracking.samples import STUDY_FILES, summary, trial
from tests.tracking.store import Store


@pytest.mark.slow
def test_everything_arrives_once_at_a_server_that_is_killed_and_restarted(new_folder, tmp_path):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    home = tmp_path / "server"
    home.mkdir()
    command = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", 1, "--backend-store-uri", "sqlite:///a.db"]
    options = {"cwd": home, "env": os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}}
    store = Store(uri)
    with Mirror(new_folder, uri) as mirror:
        with serving(port, *command, **options):
            mirror.begin("first", "walls", {}, [trial(number) for number in range(60)])
            wait_until(store.numbers)
        mirror.trial(trial(60, "pruned"))
        mirror.finish(summary("walls"))
        with serving(port, *command, **options):
            assert mirror.close(60) is None
            assert store.numbers() == list(range(61))
            assert not store.runs("status = 'RUNNING'")
            assert {len(store.get_metric_history(run.info.run_id, "epoch/val_f1")) for run in store.children()} == {3}
            assert store.files(store.parent()) == ["best", *STUDY_FILES]
            champion = store.get_model_version_by_alias("walls", "champion")
            assert champion.run_id == store.children()[0].info.run_id
    (weights,) = home.glob("**/models/*/artifacts/artifacts/best/model.safetensors")
    assert weights.read_bytes() == b"weights"
    assert list(new_folder.path.parent.iterdir()) == [new_folder.path]
