import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from bench.config.params import Shape
from bench.data import dataset as dataset_module
from bench.data import scan
from bench.data.dataset import load_dataset
from bench.data.preprocess import load_pixels
from bench.data.split import draw_folds, split_dataset
from bench.data.statistics import channel_statistics
from bench.system.errors import UserError

pytestmark = pytest.mark.usefixtures("empty_cache")


def assert_same_as_prediction(dataset, size):
    expected = [load_pixels(dataset.source / name, (size, size), dataset.channels) for name in dataset.names]
    assert np.array_equal(dataset.pixels(Shape(size, size)).open(), expected)


@pytest.mark.parametrize("in_processes", [False, True])
@pytest.mark.parametrize("modes", [("L", "RGB", "CMYK"), ("L", "L", "L")])
def test_training_and_prediction_see_the_same_pixels(tmp_path, save_photo, monkeypatch, modes, in_processes):
    if in_processes:
        monkeypatch.setattr(scan, "SECONDS_WORTH_PROCESSES", 0)
        monkeypatch.setattr(scan, "MOST_IMAGES_A_JOB", 2)
    turned = Image.Exif()
    turned[0x0112] = 6
    root = tmp_path / "photos"
    save_photo(root / "a/large.jpg", size=(1200, 900), mode=modes[0], exif=turned)
    save_photo(root / "a/small.png", size=(90, 120), mode=modes[1])
    save_photo(root / "b/medium.jpg", size=(227, 227), mode=modes[2])
    dataset = load_dataset(root, shapes=lambda _: [Shape(48, 48), Shape(128, 128)])
    assert (dataset.channels, dataset.audit.largest_size) == (1 if modes[1] == "L" else 3, (900, 1200))
    assert dataset.decode_seconds(Shape(48, 48), np.arange(3)) == 0
    assert dataset.pixels(Shape(128, 128), np.array([], int)).version == 1  # Only the large photo was worth keeping.
    for size in (48, 128):
        assert_same_as_prediction(dataset, size)


@pytest.mark.parametrize(("photo_size", "kept"), [((80, 60), 0), ((1200, 900), 2)])
def test_of_very_many_photos_the_scan_keeps_only_the_costly(tmp_path, save_photo, monkeypatch, photo_size, kept):
    monkeypatch.setattr("bench.data.dataset.MOST_BYTES_KEPT_OF_SMALL_PHOTOS", 1000)
    for name in ("a/0.jpg", "b/0.jpg"):
        save_photo(tmp_path / "p" / name, size=photo_size)
    dataset = load_dataset(tmp_path / "p", shapes=lambda _: [Shape(32, 32)])
    assert dataset.pixels(Shape(32, 32), np.array([], int)).version == kept
    assert_same_as_prediction(dataset, 32)


def test_grey_photos_saved_as_colour_have_one_channel(tmp_path, save_photo):
    for name in ("a/0.jpg", "b/0.png"):
        save_photo(tmp_path / "p" / name, mode="L").convert("RGB").save(tmp_path / "p" / name)
    dataset = load_dataset(tmp_path / "p", shapes=lambda _: [Shape(32, 32)])
    assert dataset.channels == 1
    assert_same_as_prediction(dataset, 32)


def test_rows_are_decoded_when_asked_for_and_once(make_folders):
    root = make_folders("a", "b")
    dataset = load_dataset(root)
    assert dataset.decode_seconds(Shape(100, 100), np.array([1, 2])) > 0
    first = dataset.pixels(Shape(100, 100), np.array([1, 2]))
    assert (first.version, first.open().shape) == (2, (4, 100, 100, 3))
    assert np.array_equal(dataset.thumbnails([2], Shape(100, 100)), first.open()[[2]])
    shutil.rmtree(root)
    assert dataset.pixels(Shape(100, 100), np.array([2, 1])) == first
    with pytest.raises(UserError, match="can no longer be read"):
        dataset.pixels(Shape(100, 100))


def test_unreadable_files_are_named_and_left_out(make_folders):
    root = make_folders("a", "b")
    (root / "a/empty.jpg").touch()
    (root / "b/cut.png").write_bytes((root / "b/0.png").read_bytes()[:-200])
    dataset = load_dataset(root, shapes=lambda _: [Shape(16, 16)])
    assert [text.partition(":")[0] for text in dataset.audit.unreadable.examples] == ["a/empty.jpg", "b/cut.png"]
    assert len(dataset.labels) == 4
    assert_same_as_prediction(dataset, 16)


def test_the_scan_is_remembered_until_a_file_changes(make_folders, save_photo, monkeypatch):
    root = make_folders("a", "b")
    save_photo(root / "a/same-size.bmp", seed=1)
    first = load_dataset(root)
    with monkeypatch.context() as patch:
        patch.delattr(dataset_module, "scan_photos")
        again = load_dataset(root)
    assert (again.fingerprint, again.names, again.audit) == (first.fingerprint, first.names, first.audit)

    before = (root / "a/same-size.bmp").stat()
    save_photo(root / "a/same-size.bmp", seed=2)
    os.utime(root / "a/same-size.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_dataset(root).fingerprint != first.fingerprint


def test_a_damaged_cache_is_rebuilt(make_folders, empty_cache):
    root = make_folders("a", "b")
    load_dataset(root, shapes=lambda _: [Shape(16, 16)])
    for path in empty_cache.rglob("*.np[yz]"):
        os.truncate(path, 200)
    assert_same_as_prediction(load_dataset(root), 16)


def test_the_fingerprint_is_of_content_and_labels(make_folders, tmp_path):
    root = make_folders("a/x", "b/y")
    first = load_dataset(root)
    moved = shutil.copytree(root, tmp_path / "elsewhere")
    (moved / "a/x/0.png").rename(moved / "a/x/z.png")
    second = load_dataset(moved)
    assert (second.fingerprint, second.digests.tolist()) == (first.fingerprint, first.digests.tolist())
    assert load_dataset(root, group_by="subfolder").fingerprint != first.fingerprint
    (moved / "a/x/z.png").rename(moved / "b/y/z.png")
    assert load_dataset(moved).fingerprint != first.fingerprint


def test_test_labels_move_no_other_image(make_folders):
    root = make_folders("train/a", "train/b", "test/a", "test/b", count=10)

    def choices():
        dataset = load_dataset(root)
        split = split_dataset(dataset, validation=0.3, test=0.2, seed=1, limit=16)
        parts = (np.arange(20), split.train, split.validation, *draw_folds(dataset, split.train, 3, 1))
        return [[dataset.names[row] for row in rows] for rows in parts]

    before = choices()
    (root / "test/a").rename(root / "test/b/were-a")
    assert choices() == before


def test_channel_statistics(make_folders):
    dataset = load_dataset(make_folders("a", "b"))
    pixels, rows = dataset.pixels(Shape(16, 16)), np.array([0, 2, 3])
    mean, deviation = channel_statistics(pixels, rows)
    assert mean == pytest.approx(pixels.open()[rows].mean(axis=(0, 1, 2)))
    assert deviation == pytest.approx(pixels.open()[rows].std(axis=(0, 1, 2)))
    assert channel_statistics(dataset.pixels(Shape(1, 1)), rows[:1])[1] == [1, 1, 1]


def test_nothing_heavy_is_imported():
    code = "import sys, bench.data.dataset, bench.data.locate; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not modules & {"torch", "sklearn", "mlflow", "pandas", "scipy", "requests"}
