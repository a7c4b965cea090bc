"""Stops a real study at seeded random moments. `BENCH_KILLS` sets how many."""

import os
import random
import signal
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing, suppress

import psutil
import pytest

import bench
from tests.studies import SmallStudy, draw_stripes

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs signals")]
KILLS, KILLS_A_STUDY, TRIALS = int(os.environ.get("BENCH_KILLS", 10)), 5, 24
STAGES = ["Reading images", "Starting", "Trial", "Trial", "Finals", "Training the winner", "Scoring", "Writing"]


def survivors(mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.environ().get("KILL_TEST") == mark)
    return found


def query(database, sql):
    with closing(sqlite3.connect(database)) as connection:
        return [row[0] for row in connection.execute(sql)]


@pytest.mark.parametrize("seed", range(KILLS // KILLS_A_STUDY))
def test_a_study_survives_being_killed(tmp_path, seed):
    chance, mark = random.Random(seed), uuid.uuid4().hex
    study = SmallStudy(tmp_path, draw_stripes(tmp_path / "data", (150, 150), seed))
    command = study.command("--trials", TRIALS, "--workers", 2)
    environment = os.environ | {"KILL_TEST": mark, "BENCH_CACHE": str(tmp_path / "cache"), "PYTHONUNBUFFERED": "1"}
    stored = []
    for stage in sorted(chance.sample(STAGES, KILLS_A_STUDY), key=STAGES.index):
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=environment, start_new_session=True, **output) as process:
            lines = []
            for line in process.stdout:
                lines.append(line)
                if line.startswith((stage, "Writing")):
                    break
            time.sleep(chance.uniform(0, 0.6 if stage in ("Trial", "Finals", "Writing") else 0.03))
            # A terminal sends Ctrl-C to the whole group; `kill -9` takes the coordinator alone.
            os.killpg(process.pid, signal.SIGINT) if chance.random() < 0.3 else process.kill()
            lines += process.stdout.readlines()
        assert "Traceback" not in "".join(lines), "".join(lines)
        psutil.wait_procs(survivors(mark), timeout=15)
        assert not survivors(mark)
        now = study.trials()
        announced = {int(line.split()[1]) for line in lines if line.startswith("Trial")}
        assert all(trial in now for trial in stored) and announced <= {trial.number for trial in now}
        stored = now

    subprocess.run(command, env=environment, check=True, capture_output=True)
    trials = study.trials()
    assert all(trial in trials for trial in stored)
    assert len(trials) == len({trial.params for trial in trials}) == len({trial.number for trial in trials}) == TRIALS
    assert "RUNNING" not in query(study.folder().database, "SELECT state FROM trials")
    runs = query(study.results / "mlflow.db", "SELECT status FROM runs WHERE lifecycle_stage = 'active'")
    assert len(runs) == TRIALS + 1 and "RUNNING" not in runs
    assert bench.load_model(study.folder().best).description.trial == study.folder().read_summary().best.trial
    assert not list(study.folder().path.glob(".partial-*"))
