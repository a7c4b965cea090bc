import shutil
from pathlib import Path

import pytest

import bench
from bench.cli import main
from bench.data.inputs import list_inputs
from bench.report.answer import headline
from bench.store.study_folder import StudyFolder
from tests.model_folders import draw_photo, write_test_model
from tests.report.made_up import make_study, store_study

pytestmark = pytest.mark.slow
PHONE = {"width": 360, "height": 740}
SECTIONS = ("ranking", "latency", "winner", "parameters", "progress", "labels", "data", "run", "next")


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


def open_on_a_phone(browser, file):
    """Offline; fails if the page asks for anything, logs an error or scrolls sideways."""
    page = browser.new_page(viewport=PHONE, offline=True)
    requests, messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(file.as_uri())
    assert (requests, messages) == ([file.as_uri()], [])
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    return page


def test_the_report_of_a_real_study(browser, tmp_path, brief_trials):
    bench.run_study(study="cracks-demo", trials=4, family="cnn", results=tmp_path, tracking_uri="off")
    folder = StudyFolder.existing(tmp_path, "cracks-demo")
    page = open_on_a_phone(browser, folder.report)
    assert page.locator(".headline").inner_text() == headline(folder.read_summary())
    assert "generated" in page.locator("h1").inner_text()
    assert [name for name in SECTIONS if not page.locator(f"#{name} h2").is_visible()] == []
    assert page.locator("#progress circle").first.is_visible()
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert widths
    assert all(widths)
    assert page.locator(".samples img").first.bounding_box()["width"] <= 80

    folder.report.unlink()
    main(["report", "--study", "cracks-demo", "--results", str(tmp_path), "--tolerance", "50"])
    assert folder.read_summary().tolerance == 0.5
    assert "within 50 points" in open_on_a_phone(browser, folder.report).locator("main").inner_text()


@pytest.mark.parametrize("count", [2, 12, 100])
def test_long_names_and_many_classes_fit_a_phone(browser, tmp_path, count):
    classes = [f"{'unbroken' * 12}{number}" for number in range(count)]
    names = ["long" * 20, "other"]
    folders = [store_study(tmp_path, *make_study(name, classes=classes)) for name in names]
    assert open_on_a_phone(browser, folders[0].report).locator(".samples figure").count() == count
    main(["report", "--study", *names, "--results", str(tmp_path)])
    assert open_on_a_phone(browser, tmp_path / "comparison.html").locator("table").count() == 2


def test_labels_picked_on_the_review_page_are_read_as_data(browser, tmp_path):
    model, photos = write_test_model(tmp_path / "model", onnx=True), tmp_path / "photos"
    photos.mkdir()
    shades = {"sure.png": 0, "near.png": 110, '=<b>"nearest", é.png': 127, "far.png": 140}
    for name, shade in shades.items():
        draw_photo((10, 10), size=(16, 16), shade=shade).save(photos / name)
    main(["predict", str(model), str(photos), "--review", str(tmp_path / "review.html")])
    page = open_on_a_phone(browser, tmp_path / "review.html")
    cards = page.locator(".queue figure")
    assert cards.count() == 3 and '=<b>"nearest"' in cards.first.inner_text()
    cards.nth(0).locator("button[value=spot]").click()
    cards.nth(1).locator("input").fill("=stain")
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "labels.csv")
    assert "'=stain" in (tmp_path / "labels.csv").read_text(encoding="utf-8")
    labels = {Path(one.name).name: one.label_hints[0] for one in list_inputs([tmp_path / "labels.csv"])}
    assert labels == {'=<b>"nearest", é.png': "spot", "far.png": "=stain"}
