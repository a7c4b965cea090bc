import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from bench import UserError
from tests.studies import PROGRAM


def test_a_full_disk_stops_the_study_and_loses_no_finished_trial(study):
    study.results.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", study.results]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    finished, filler = [], study.results / "filler"

    def fill_the_disk(trial):
        finished.append(trial)
        if len(finished) == 3:
            filler.write_bytes(bytes(shutil.disk_usage(study.results).free))

    try:
        with pytest.raises(UserError, match="is full"):
            study.run(trials=30, workers=2, on_trial=fill_the_disk)
        filler.unlink()
        assert 3 < len(finished) < 30 and study.trials() == sorted(finished, key=lambda trial: trial.number)
        assert sum(study.run(trials=len(finished) + 1).trial_counts.values()) == len(finished) + 1
    finally:
        subprocess.run(["umount", "--lazy", study.results], check=True)


@contextmanager
def serving(command, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def fetch():
        for _ in range(180):
            try:
                with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as reply:
                    return json.load(reply)
            except OSError:
                time.sleep(0.5)
        raise TimeoutError(command)

    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL) as server:
        try:
            fetch()
            yield fetch
        finally:
            server.terminate()


@pytest.mark.slow
def test_two_studies_and_both_dashboards_share_a_results_folder(study):
    pytest.importorskip("optuna_dashboard")
    study.run(trials=1, tracking_uri=None)
    dashboard = [Path(sys.executable).with_name("optuna-dashboard"), f"sqlite:///{study.folder().database}"]
    ui = [*PROGRAM, "ui", "--results", study.results, "--no-browser"]
    with ExitStack() as stack:
        trials = stack.enter_context(serving(dashboard, "/api/studies/1"))
        experiments = stack.enter_context(serving(ui, "/api/2.0/mlflow/experiments/search?max_results=10"))
        runs = [
            subprocess.Popen(study.command("--trials", 20, "--name", name), stdout=subprocess.PIPE, env=os.environ)
            for name in ("small", "other")
        ]
        while any(run.poll() is None for run in runs):
            trials(), experiments(), time.sleep(0.5)
        assert [(run.returncode, b"is behind" in run.communicate()[0]) for run in runs] == [(0, False)] * 2
        assert {"small", "other"} <= {experiment["name"] for experiment in experiments()["experiments"]}
    assert len(study.trials()) == len(study.trials("other")) == 20
