import re
import shutil
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise
from operator import itemgetter

import psutil
import pytest
import requests

from bench.config.params import CORE_PARAMETERS
from tests.studies import BACKBONE
from tests.tracking.programs import free_port, python, serving
from tests.tracking.samples import summary, trial
from tests.tracking.store import write

SCORES = ("val_accuracy", "val_precision", "val_recall", "val_f1")
NUMBERS = (*SCORES, *CORE_PARAMETERS, "train_seconds", "busy_latency_ms", "images_per_second")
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

        assert parent["info"]["run_id"] in requests.get(link).text, "the start page holds the study's view"

        program.send_signal(signal.SIGINT)
        assert program.wait() == 0


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 2400, "height": 1000})
        page.set_default_timeout(90_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        yield page
        browser.close()


def shown_trials(page):
    """The table's cells by column, for each trial in its order. The table is drawn anew as its runs arrive."""
    page.get_by_role("columnheader", name="val_f1").first.wait_for()
    page.locator("[role=gridcell][col-id='metrics.`val_f1`']").first.wait_for()
    rows = defaultdict(dict)
    place = "cell.parentNode.getAttribute('row-index'), cell.getAttribute('col-id')"
    for row, column, text in page.get_by_role("gridcell").evaluate_all(
        f"all => all.map(cell => [{place}, cell.innerText])"
    ):
        rows[int(row)][re.sub(r"\w+\.`|`", "", column)] = text
    return [rows[index] for index in sorted(rows)]


def assert_is_whole_and_sorted_by_f1(page, count):
    trials = shown_trials(page)
    assert len(trials) == count
    for shown in trials:
        assert all(float(shown[column]) >= 0 for column in NUMBERS), shown
        assert "CPU" in shown["device"]
    scores = [float(shown["val_f1"]) for shown in trials]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.slow
def test_the_trials_of_a_real_study_can_be_compared_in_a_browser(page, study):
    study.append(BACKBONE)
    rows = study.home / "rows.csv"
    rows.write_text("family,conv_layers,head\ncnn,1,dense\ncnn,2,dense\npretrained,2,ridge\n")
    result = study.run(only=rows, tracking_uri=None)
    trials = study.trials()
    assert {one.params.family for one in trials} == {"cnn", "pretrained"}
    with ui(study.results) as (_, _, link):
        page.goto(link)
        with page.expect_response(lambda response: "val_f1" in (response.request.post_data or "")):
            page.get_by_role("columnheader", name="val_f1").first.click()
        page.reload()
        assert_is_whole_and_sorted_by_f1(page, len(trials))
        assert not page.get_by_text("Playground").count(), "the UI is on its pages for language models"

        page.get_by_role("columnheader").get_by_role("checkbox").first.check()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.get_by_text(f"Comparing {len(trials)} Runs").first.wait_for()
        plot = page.locator(".pcp-plot")
        plot.get_by_text("backbone", exact=True).wait_for()
        assert "n/a" in plot.text_content() and "unknown" not in plot.text_content()
        page.go_back()
        assert_is_whole_and_sorted_by_f1(page, len(trials))

        with page.expect_popup() as opened:
            page.get_by_role("link", name="Open the report").click()
        opened.value.frame_locator("iframe").get_by_text(result.best.architecture).first.wait_for()
        opened.value.close()

        page.set_viewport_size({"width": 1366, "height": 768})
        page.goto(f"{page.url}&compareRunsMode=CHART")
        titles = page.locator(".parcoords .label")
        titles.filter(has_text="val_f1").wait_for()
        boxes = sorted(
            titles.evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())"), key=itemgetter("x")
        )
        assert set(CORE_PARAMETERS) < set(titles.all_text_contents())
        assert all(left["right"] <= right["left"] for left, right in pairwise(boxes))

        page.get_by_role("link", name="Models", exact=True).click()
        page.get_by_role("link", name="best").first.click()
        score = page.get_by_role("row").filter(has_text="test_accuracy").get_by_role("cell").last.inner_text()
        assert float(score) == pytest.approx(result.best.test.scores.accuracy)
        assert not page.get_by_text("Not registered").count()
