import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
import requests

import bench
from tests.tracking.programs import free_port, python, serving
from tests.tracking.samples import summary, trial
from tests.tracking.store import write

QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def refusal(*arguments):
    with python("run_bench.py", "ui", "--no-browser", *arguments, stderr=subprocess.PIPE) as program:
        (line,) = program.communicate()[1].splitlines()
    assert program.returncode == 2
    return line


@contextmanager
def ui(results):
    """Yields the program, its address and the link to the last study."""
    port = free_port()
    command = ["run_bench.py", "ui", "--no-browser", "--results", results]
    with serving(port, *command, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        yield program, f"http://127.0.0.1:{port}", program.stdout.readline().split()[-1]


def test_no_database(tmp_path):
    assert "run a study first" in refusal("--results", tmp_path)


def test_a_damaged_database(tmp_path):
    (tmp_path / "mlflow.db").write_text("not a database" * 100)
    assert "rebuilds it" in refusal("--results", tmp_path, "--port", 0)


def test_a_port_that_cannot_be_used(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("--results", folder.path.parent, "--port", taken.getsockname()[1])
    assert "--port" in refusal("--results", folder.path.parent, "--port", 70_000)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_the_ui_is_one_process_on_loopback_that_shares_the_database(folder):
    write(folder, trial(0))
    with ui(folder.path.parent) as (program, address, link):
        process = psutil.Process(program.pid)
        assert not process.children()
        assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}

        write(folder, trial(0), summary("walls"))
        search = {"experiment_ids": re.findall(r"experiments/(\d+)", link), "filter": "tags.kind = 'study'"}
        (parent,) = requests.post(f"{address}/api/2.0/mlflow/runs/search", json=search).json()["runs"]
        wanted = {"run_id": parent["info"]["run_id"], "path": "report.html"}
        assert requests.get(f"{address}/get-artifact", wanted).text == "report.html"

        program.send_signal(signal.SIGINT)
        assert program.wait() == 0


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1900, "height": 1000})
        page.set_default_timeout(90_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        yield page
        browser.close()


@pytest.mark.slow
def test_the_trials_of_a_real_study_can_be_compared_in_a_browser(page, tmp_path, brief_trials):
    bench.run_study(study="cracks-demo", trials=4, family="cnn", limit=120, results=tmp_path)
    with ui(tmp_path) as (_, _, link):
        page.goto(link)
        for column in ("val_loss", "conv_layers"):
            page.get_by_role("columnheader", name=column).first.wait_for()
        rows = page.get_by_role("row").filter(has_text=re.compile(r"#\d+ "))
        for index in range(3):
            rows.nth(index).get_by_role("checkbox").check()
        page.screenshot(path=tmp_path / "runs.png")
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text("Comparing 3 Runs").first.wait_for()
        page.get_by_text("learning_rate", exact=True).first.wait_for()
        page.screenshot(path=tmp_path / "compare.png")
        assert not page.get_by_text("Playground").count(), "the UI is on its pages for language models"
        assert page.get_by_role("tab", name="Parallel Coordinates Plot").is_visible()
