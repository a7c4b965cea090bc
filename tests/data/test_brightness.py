"""Float and 16-bit images share one scale, in training and in every way of predicting."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import bench
from bench.config.params import Shape
from bench.data.dataset import load_dataset
from bench.system.errors import UserError
from tests.studies import SmallStudy, command, predicted


def save(folder, values, count=4, seed=0):
    """`values` makes an image from noise between 0 and 1."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, noise in enumerate(np.random.default_rng(seed).random((count, 16, 16))):
        Image.fromarray(values(noise)).save(folder / f"{number}.tif")


@pytest.mark.parametrize(
    ("kind", "low", "peaks"),
    [(np.float32, 0, (0.98, 1.02)), (np.uint16, 0, (3900, 4300)), (np.float32, -40, (-10, -8))],
)
def test_images_of_like_values_are_alike_bright_whatever_the_test_set_holds(tmp_path, kind, low, peaks):
    for name, peak in zip("ab", peaks, strict=True):
        save(tmp_path / "train" / name, lambda noise, peak=peak: (low + noise * (peak - low)).astype(kind))
    save(tmp_path / "test/a", lambda noise: (60_000 * noise).astype(kind))
    dataset = load_dataset(tmp_path, shapes=lambda _: [Shape(16, 16)])
    means = dataset.pixels(Shape(16, 16)).open()[dataset.given == 0].mean(axis=(1, 2, 3))
    assert dataset.brightness == pytest.approx((low, peaks[1]), abs=0.01 * (peaks[1] - low))
    assert 100 < means.min() < means.max() < 140


def test_a_hot_pixel_does_not_darken_the_set_and_two_scales_are_refused(tmp_path):
    def with_a_hot_pixel(noise):
        values = np.kron(noise, np.ones((4, 4))) * 1000
        values[0, 0] = 65_535
        return values.astype(np.uint16)

    save(tmp_path / "a", with_a_hot_pixel)
    save(tmp_path / "b", with_a_hot_pixel, seed=1)
    assert load_dataset(tmp_path).brightness[1] < 1000
    save(tmp_path / "c", np.float32)
    with pytest.raises(UserError, match="mixes float images"):
        load_dataset(tmp_path)


def test_the_scale_ships_with_the_model(tmp_path):
    """The classes differ only in brightness, on either side of 12 bits."""
    for seed, side in enumerate(("train", "test")):
        save(tmp_path / "data" / side / "dim", lambda noise: (2000 + 1000 * noise).astype(np.uint16), 20, seed)
        save(tmp_path / "data" / side / "lit", lambda noise: (32_000 + 16_000 * noise).astype(np.uint16), 20, seed + 2)
    study = SmallStudy(tmp_path, tmp_path / "data")
    study.edit("min = 3, max = 6", "min = 12, max = 13")
    assert study.run(trials=1).best.test.errors == 0
    command("export", "--study", "small", "--results", study.results, "--out", tmp_path / "model")
    rows = predicted(tmp_path / "model", study.data / "test", tmp_path)
    assert {row["correct"] for row in rows} == {"True"}
    example = subprocess.check_output([sys.executable, tmp_path / "model/example.py", rows[0]["path"]])
    array = bench.load_model(tmp_path / "model").predict(np.asarray(Image.open(rows[0]["path"])))
    assert json.loads(example)["probabilities"]["dim"] == pytest.approx(float(rows[0]["dim"])) == array.confidence
