"""One suite for both kinds of worker."""

import os
import signal
import time
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pytest

import bench
from bench.config.options import Options
from bench.config.params import Blueprint
from bench.data.cache import RowCache
from bench.families.cnn import CnnParams
from bench.study.run import start_pool
from bench.training.task import Rows, Task
from bench.workers.jobs import DescribeHardware, Train
from bench.workers.pool import Dispatcher, JobFailed, NodeLost, WorkerLost
from tests.studies import run_program
from tests.study.test_own_network import own_study


@pytest.fixture
def dispatcher(workers):
    with closing(start_pool(Options(device="cpu", **workers))) as pool:
        pool.open()
        yield Dispatcher(pool)


@pytest.fixture(scope="module")
def job():
    rows = np.arange(0, 200, 5)
    labels = np.arange(40) % 2
    cache = RowCache("some rows filled", (200, 8, 8, 1), np.uint8)
    cache.fill(rows, np.broadcast_to(200 * labels[:, None, None, None], (40, 8, 8, 1)))
    params = CnnParams(image_size=8, epochs=20, learning_rate=0.05)
    return Train(
        blueprint=Blueprint(params=params, channels=1, classes=2, mean=[100], deviation=[100]),
        task=Task(train=Rows(rows[:30], labels[:30]), validation=Rows(rows[30:], labels[30:]), seed=0),
        pixels=cache.file(),
        keep_weights_below=np.inf,
    )


def changed(job, **params):
    blueprint = job.blueprint.model_copy(update={"params": job.blueprint.params.model_copy(update=params)})
    return replace(job, blueprint=blueprint)


def test_data_goes_out_and_weights_and_epochs_come_back(dispatcher, job):
    trained = dispatcher.run(job)
    assert trained.outcome.scores.accuracy == 1 and trained.weights and "CPU" in trained.timing.device
    epochs, endless = [], changed(job, epochs=10**9)
    cut = dispatcher.run(replace(endless, task=replace(job.task, deadline=time.time() + 1.5)), epochs.append)
    assert cut.outcome.state == "cut_off" and cut.weights is None and epochs


def test_running_out_of_memory_fails_one_job_alone(dispatcher, job):
    futures = [dispatcher.submit(each) for each in (changed(job, dense_layers=1, dense_size=2**44), job, job)]
    dispatcher.finish(futures)
    assert type(futures[0].exception()) is JobFailed and "memory" in str(futures[0].exception())
    assert [future.result().outcome.state for future in futures[1:]] == ["complete", "complete"]


@dataclass(frozen=True)
class Fatal:
    """Kills the worker that unpickles it, and leaves a line for each death."""

    log: str
    deaths: int

    def __reduce__(self):
        code = f"""
import os
with open({self.log!r}, "a+") as log:
    log.seek(0)
    dies = len(log.readlines()) < {self.deaths} and log.write("death\\n")
if dies: os.kill(os.getpid(), {int(signal.SIGKILL)})
"""
        return exec, (code, {})


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("deaths", [1, 5])
def test_a_job_whose_worker_is_killed_is_tried_once_more(dispatcher, tmp_path, deaths):
    future = dispatcher.submit(DescribeHardware(backbone=Fatal(str(tmp_path / "log"), deaths)))
    dispatcher.finish([future])
    assert (type(future.exception()) is WorkerLost) == (deaths > 1)
    assert len((tmp_path / "log").read_text().splitlines()) == min(deaths, 2)
    assert dispatcher.run(DescribeHardware()).kind == "cpu"


class LosingPool:
    """Ends each try of a job with the next of `ends`."""

    def __init__(self, ends):
        self.ends = list(ends)

    def slots(self):
        return 1

    def start(self, ticket, job):
        self.ticket = ticket

    def receive(self, timeout):
        return [(self.ticket, self.ends.pop(0))]


def test_lost_nodes_do_not_use_up_a_jobs_second_try_but_have_a_limit():
    ends = [NodeLost(), NodeLost(), WorkerLost(), NodeLost(), NodeLost(), "done"]
    assert Dispatcher(LosingPool(ends)).run(DescribeHardware()) == "done"
    with pytest.raises(NodeLost):
        Dispatcher(LosingPool([NodeLost(), *ends])).run(DescribeHardware())


@pytest.mark.parametrize(
    ("cores", "group", "file", "limit", "expected"),
    [
        (16, "0::/", "memory.max", 2**30, 1),
        (1, "0::/", "memory.max", "max", 1),
        (16, "0::/slurm/job_7/step_0", "slurm/job_7/memory.max", 2**31, 2),
        (16, "4:memory:/docker/abc", "memory/memory.limit_in_bytes", 2**30, 1),
    ],
)
def test_the_workers_follow_a_containers_cores_and_memory(tmp_path, monkeypatch, cores, group, file, limit, expected):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(f"{limit}\n")
    (tmp_path / "own").write_text(f"1:cpu:/\n{group}\n")
    monkeypatch.setattr("bench.system.processes.OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("bench.system.processes.CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("bench.workers.local.usable_cores", lambda: cores)
    with closing(start_pool(Options())) as pool:
        assert pool.slots() == expected


def test_a_study_promotes_holds_finals_and_ships(study, workers):
    # In whatever order these end, the best has epochs to gain.
    starts = ", ".join(f"{{ epochs = 3, learning_rate = 0.0{digit} }}" for digit in range(10, 15))
    study.edit("start = []", f"start = [{starts}]")
    summary = study.run(trials=8, **workers)
    assert summary.run.workers == 2 and summary.finals and any(t.promoted_from is not None for t in study.trials())
    assert len({trial.params for trial in study.trials()}) == 8
    assert summary.best.test.accuracy.value > 0.8


@pytest.mark.slow
def test_a_grid_of_ones_own_network_runs_on_nodes_that_lack_its_file(tmp_path, stripes, cluster):
    study = own_study(tmp_path, stripes)
    study.file.write_text('sampler = "grid"\nrepeats = 1\n' + study.file.read_text())
    summary = study.run(workers=2, ray=cluster.address)
    assert sorted(trial.state for trial in study.trials()) == ["complete", "complete", "failed"]
    assert [trial for trial in study.trials() if "nets.py, line 6" in (trial.error or "")]
    assert summary.best.test.accuracy.value > 0.8


def test_a_backbone_is_searched_and_ships_whole(study, workers):
    study.append('[pretrained]\nbackbone = "mobilenetv3_small_100.lamb_in1k"\nimage_size = [56]\nfine_tune = []\n')
    summary = study.run(trials=3, family="pretrained", **workers)
    assert summary.best.params.family == "pretrained"
    predictions = bench.load_model(study.folder().best).predict(sorted((study.data / "down").iterdir()))
    assert np.mean([prediction.label == "down" for prediction in predictions]) > 0.9


@pytest.mark.slow
def test_a_job_outlives_its_nodes_and_avoids_a_dead_ones_idle_workers(cluster, job):
    cluster.add_node(cpus=2)
    with closing(start_pool(Options(device="cpu", ray=cluster.address))) as pool:
        pool.open()
        dispatcher = Dispatcher(pool)
        while pool.slots() < 4:
            dispatcher.wait()
        future = dispatcher.submit(changed(job, epochs=10**9))
        try:
            while cluster.nodes:
                [seat] = [seat for seat in pool._seats if seat.ticket is not None]
                cluster.kill_node(seat.node)
                while seat in pool._seats:
                    dispatcher.wait()
                assert not future.done()
                assert not [other for other in pool._seats if other.node == seat.node and other.hardware]
        finally:
            cluster.restore()


@pytest.mark.slow
def test_nodes_may_die_and_join_in_mid_study(study, cluster):
    study.edit("min = 3, max = 6", "min = 10, max = 12")
    seen = []

    def disturb(trial):
        seen.append(trial)
        if len(seen) == 3:
            cluster.kill_oldest_node()
        if len(seen) == 6:
            cluster.add_node()
            # With this one gone too, only the node that has just joined can end the study.
            cluster.kill_oldest_node()

    try:
        summary = study.run(trials=12, workers=None, ray=cluster.address, on_trial=disturb)
    finally:
        cluster.restore()
    assert sum(summary.trial_counts.values()) == 12 and "failed" not in summary.trial_counts
    assert [trial.number for trial in study.trials()] == list(range(12)) and summary.finals


@pytest.mark.slow
def test_a_cluster_refuses_a_wrong_token_in_one_line(study, cluster):
    arguments = study.command("--trials", 1, "--ray", cluster.address, "--tracking-uri", "off")[2:]
    result = run_program(*arguments, env=os.environ | {"RAY_AUTH_TOKEN": "0" * 64})
    assert result.returncode == 2 and "Cannot join the Ray cluster" in result.stderr.splitlines()[-1]
