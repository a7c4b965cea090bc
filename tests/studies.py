"""Small datasets and studies that the tests of the whole product share."""

import csv
import io
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from PIL import Image

import bench
from bench.cli import main
from bench.store.study_folder import StudyFolder
from bench.store.trials import read_trials

ROOT = Path(__file__).parent.parent
PROGRAM = [sys.executable, str(ROOT / "run_bench.py")]
SMALL_SPACE = """
families = ["cnn"]

[cnn]
conv_layers = { min = 1, max = 2 }
dense_layers = { min = 0, max = 1 }
layer_size = [4, 8]
learning_rate = { min = 0.003, max = 0.03, log = true }
epochs = { min = 3, max = 6 }
image_size = 16
convs_per_layer = 1
batch_size = 16
pooling_head = "max"
flips = "horizontal"
rotation = 0
start = []
"""
BASELINE = """
[[baseline]]
name = "plain"
image_size = 16
dense_layers = 1
epochs = 3
published = { accuracy = 0.5, data = "other images", classes = ["cat", "dog"] }
"""
BACKBONE = '[pretrained]\nbackbone = "mobilenetv3_small_100.lamb_in1k"\nimage_size = [56]\n'


def draw_stripes(folder, counts=(40, 40), seed=0, noise=45):
    """A class folder for each count: noisy stripes that run across or down."""
    random = np.random.default_rng(seed)
    for label, count in enumerate(counts):
        home = folder / ("across", "down")[label]
        home.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            wave = 128 + 50 * np.sin(np.arange(16) * random.uniform(1, 2) + random.uniform(0, 6))
            pixels = (wave[None, :, None] if label else wave[:, None, None]) + random.normal(0, noise, (16, 16, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(home / f"{seed}-{number}.png")
    return folder


class SmallStudy:
    def __init__(self, home, data):
        self.home, self.data, self.results = home, data, home / "results"
        self.file = home / "small.toml"
        self.file.write_text(SMALL_SPACE)

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new))

    def append(self, text):
        self.file.write_text(self.file.read_text() + text)

    def run(self, **options):
        defaults = {"data": self.data, "results": self.results, "tracking_uri": "off", "workers": 1, "device": "cpu"}
        return bench.run_study(self.file, quiet=True, **defaults | options)

    def command(self, *options):
        return [*PROGRAM, *map(str, ["--study", self.file, "--data", self.data, "--results", self.results, *options])]

    def folder(self, name="small"):
        return StudyFolder(self.results / name)

    def trials(self, name="small"):
        return read_trials(self.folder(name))


def repeatable(trial):
    """What a seed decides, without the times."""
    return trial.model_dump(exclude={"started", "ended", "timing"})


def run_program(*arguments, **options):
    return subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=280, **options)


def command(*arguments):
    """Runs the command line in this process, and returns what it printed, with wrapped lines joined."""
    with redirect_stdout(io.StringIO()) as output:
        main(list(map(str, arguments)))
    return " ".join(output.getvalue().split())


def predicted(model, images, scratch, *options):
    """The rows of `predict --csv`."""
    command("predict", model, images, "--csv", scratch / "predicted.csv", *options)
    with (scratch / "predicted.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
