"""Times `predict` against a plain DataLoader loop on the same model, and on one photo against importing torch.

    python tests/speed/predict_speed.py MODEL FOLDER [--int8 EXPORT] [--repeats N]

FOLDER has a subfolder of JPEGs for each class. Every figure is a whole process, and the median of the repeats.
EXPORT is the same model from `export --int8`; the plain loop stays in float32.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

# What a user would write. It is timed with and without loader processes, and the faster counts.
PLAIN_LOOP = """
import sys
from pathlib import Path

import torch
from torchvision import datasets, transforms

from bench.predict.torch_runtime import Classifier
from bench.store.model_folder import read_description

model, photos, out, workers = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])
about = read_description(model)
network = Classifier(model, about).network
steps = [transforms.Resize(about.preprocessing.shape), transforms.PILToTensor()]
steps += [transforms.Grayscale()] * (about.preprocessing.channels == 1)
dataset = datasets.ImageFolder(photos, transforms.Compose(steps))
chosen = []
with torch.inference_mode():
    for images, _ in torch.utils.data.DataLoader(dataset, batch_size=32, num_workers=workers):
        chosen += network(images.float()).argmax(1).tolist()
with out.open("w") as file:
    print("path,label", file=file)
    for (path, _), index in zip(dataset.samples, chosen):
        print(path, about.classes[index], sep=",", file=file)
"""


def median_seconds(commands, repeats):
    """The commands take turns, so that a change in the machine's load falls on all of them."""
    seconds = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, *command], cwd=CHECKOUT, check=True, stdout=subprocess.DEVNULL)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


def read_labels(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return {row["path"]: row["label"] for row in csv.DictReader(file)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a study's best/, or an exported folder")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--int8", type=Path, metavar="EXPORT")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    model, folder = args.model.resolve(), args.folder.resolve()
    predict = ["run_bench.py", "predict", model]
    rows = {"predict, all photos": (model, 3)} | ({"predict in int8": (args.int8.resolve(), 3.5)} if args.int8 else {})
    with tempfile.TemporaryDirectory() as scratch:
        theirs = Path(scratch) / "plain.csv"
        loops = {f"plain loop, {n} workers": ["-c", PLAIN_LOOP, model, folder, theirs, str(n)] for n in (0, 2)}
        commands = {
            name: ["run_bench.py", "predict", path, folder, "--csv", Path(scratch) / f"{name}.csv"]
            for name, (path, _) in rows.items()
        }
        seconds = median_seconds(commands | loops, args.repeats)
        labels, plain_labels = {name: read_labels(commands[name][-1]) for name in rows}, read_labels(theirs)
    seconds |= median_seconds(
        {"predict, one photo": [*predict, next(iter(plain_labels))], "import torch": ["-c", "import torch"]},
        args.repeats,
    )

    print(f"{model}, run by {'ONNX Runtime' if (model / 'model.onnx').is_file() else 'torch'}")
    for name, median in seconds.items():
        print(f"{name:<24}{median:7.2f} s")
    for name, (_, target) in rows.items():
        same = sum(label == plain_labels.get(path) for path, label in labels[name].items())
        ratio = min(seconds[loop] for loop in loops) / seconds[name]
        print(
            f"{name}: {ratio:.2f}× the faster plain loop (target: {target}×), "
            f"with {same:,} of {len(labels[name]):,} labels the same"
        )
    excess = seconds["predict, one photo"] - seconds["import torch"]
    print(f"One photo: {excess:+.2f} s against importing torch (target: +1 s at most)")


if __name__ == "__main__":
    main()
