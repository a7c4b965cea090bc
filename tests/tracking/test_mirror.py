import multiprocessing
import socket
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from bench.store.study_folder import StudyFolder
from bench.tracking.mirror import Mirror
from tests.tracking.programs import free_port, has_ended, python, wait_until
from tests.tracking.samples import summary, trial
from tests.tracking.store import Store, address, write

LONG_STUDY = """
import sys, time
from pathlib import Path
from bench.store.study_folder import StudyFolder
from bench.tracking.mirror import Mirror
from tests.tracking.samples import trial

mirror = Mirror(StudyFolder(Path(sys.argv[1])), None)
mirror.begin("first", "walls", {}, [trial(number) for number in range(2000)])
time.sleep(600)
"""


def test_two_studies_make_one_database_at_once_over_the_remains_of_another(new_folder, capfd):
    results = new_folder.path.parent
    for remains in (".partial-1-mlflow.db", "mlflow.db-wal"):
        (results / remains).write_text("half written")
    with Mirror(new_folder, None) as walls, Mirror(StudyFolder(results / "soil"), None) as soil:
        walls.begin("first", "walls", {}, [trial(0)])
        soil.begin("second", "soil", {}, [trial(0)])
        walls.trial(trial(1))
        walls.finish(summary("walls"))
        assert (soil.close(30), walls.close(30)) == (None, None)
    assert capfd.readouterr() == ("", "")
    assert sorted(path.name for path in results.glob("[!.]*")) == ["mlflow-artifacts", "mlflow.db", "walls"]
    assert not list(results.glob(".partial*"))
    store = Store.of(new_folder)
    assert (store.numbers(), store.numbers("soil")) == ([0, 1], [0])


def test_off_starts_nothing(tmp_path):
    before = multiprocessing.active_children()
    with Mirror(StudyFolder(tmp_path / "walls"), "off") as mirror:
        assert set(multiprocessing.active_children()) <= set(before)
        mirror.begin("first", "walls", {}, [trial(0)])
        assert mirror.close(0) is None
    assert not list(tmp_path.iterdir())


def test_a_refused_run_leaves_no_process_and_no_study_folder(tmp_path):
    before = multiprocessing.active_children()
    with pytest.raises(KeyboardInterrupt), Mirror(StudyFolder(tmp_path / "walls"), None):
        raise KeyboardInterrupt
    assert set(multiprocessing.active_children()) <= set(before)
    assert not (tmp_path / "walls").exists()


def test_a_dead_server_gives_one_warning_without_the_password(new_folder, monkeypatch, capfd):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:hunter2@127.0.0.1:{port}")
    with Mirror(new_folder, None) as mirror:
        mirror.begin("first", "walls", {}, [trial(number) for number in range(500)])
        warning = mirror.close(2)
    assert warning.startswith(f"MLflow at http://127.0.0.1:{port} is behind (")
    assert "refused" in warning
    assert "hunter2" not in warning
    assert capfd.readouterr() == ("", "")


def test_a_silent_server_is_given_up(new_folder):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        mirror = Mirror(new_folder, f"http://127.0.0.1:{silent.getsockname()[1]}")
        mirror.begin("first", "walls", {}, [trial(0)])
        assert "no answer" in mirror.close(0.5)


def test_a_trial_that_the_store_refuses_holds_up_no_other_and_arrives_when_it_can(folder):
    def execute(statement):
        with closing(sqlite3.connect(folder.path.parent / "mlflow.db", timeout=30)) as connection:
            connection.execute(statement)

    execute("CREATE TRIGGER no BEFORE INSERT ON runs WHEN NEW.name LIKE '#0%' BEGIN SELECT RAISE(FAIL, 'full'); END")
    store = Store.of(folder)
    with Mirror(folder, address(folder)) as mirror:
        mirror.begin("first", "walls", {}, [trial(0), trial(1)])
        wait_until(lambda: store.numbers() == [1])
        execute("DROP TRIGGER no")
        assert mirror.close(30) is None
    assert store.numbers() == [0, 1]


def test_a_killed_study_leaves_no_process_and_catches_up(folder):
    store = Store.of(folder)
    with python("-c", LONG_STUDY, folder.path, stderr=subprocess.DEVNULL) as study:
        wait_until(store.numbers)
        children = psutil.Process(study.pid).children()
        study.kill()
        study.wait()
    wait_until(lambda: all(map(has_ended, children)))
    assert not store.runs("status = 'RUNNING'")
    count = len(store.children()) + 2
    write(folder, *map(trial, range(count)))
    assert store.numbers() == list(range(count))


@pytest.mark.slow
def test_a_kill_while_the_database_is_made_leaves_none_or_a_whole_one(new_folder):
    results = new_folder.path.parent
    with python("-c", LONG_STUDY, new_folder.path, stderr=subprocess.DEVNULL):
        wait_until(lambda: [*results.glob(".partial*"), *results.glob("mlflow.db")])
    write(new_folder, trial(0))
    assert 0 in Store.of(new_folder).numbers()
    assert not list(results.glob(".partial*"))


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs a limit on the size of files")
def test_a_disk_that_fills_gives_a_warning_and_the_next_run_catches_up(folder):
    trials = [trial(number) for number in range(100)]
    before = set(multiprocessing.active_children())
    with Mirror(folder, None) as mirror:
        (writer,) = set(multiprocessing.active_children()) - before
        psutil.Process(writer.pid).rlimit(psutil.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        mirror.begin("first", "walls", {}, trials)
        assert "disk" in mirror.close(1)
    write(folder, *trials)
    assert Store.of(folder).numbers() == list(range(100))
