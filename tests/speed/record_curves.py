"""Records how networks of the default space score after more and more training, for `replay.py`.

    python tests/speed/record_curves.py SUITE

SUITE has a folder for each dataset, of which only `train/` is read. Every dataset gets the same networks.
Seconds are predicted from operations, for one core in float32, so a GPU can do the recording.
"""

import argparse
import csv
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from measuring import HERE

from bench.config.params import Blueprint, Params
from bench.config.study_file import find_study_file, read_study_file
from bench.data.dataset import load_dataset
from bench.data.split import stratified_sample
from bench.families import FAMILIES
from bench.schedule.planner import Planner
from bench.schedule.prices import SLOWDOWN_IN_FLOAT32, Prices
from bench.search.sampler import Sampler
from bench.training.device import Device, prepare_process
from bench.training.loop import train
from bench.training.symmetry import kept_when_flipped
from bench.training.task import Rows, Task

TABLE = HERE / "curves.csv"
SPACE = read_study_file(find_study_file(None)).spaces["cnn"]
VARIED = [name for name in SPACE.searched if name not in ("epochs", "flips")]
RUNGS, NETWORKS, IMAGES, MOST_VALIDATION = (0.5, 1.5, 4.5), 28, 600, 200
CNN = FAMILIES["cnn"]


def networks() -> list[Params]:
    """The starts, as changes to the first, and then random ones."""
    sampler = Sampler(SPACE, [], 0, "random")
    starts = [Params.of(SPACE.snap(start)) for start in SPACE.starts]
    return starts + [sampler.next_sample(lambda params: params) for _ in range(NETWORKS - len(starts))]


def record(folder: Path) -> list[dict]:
    prepare_process()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    dataset, device = load_dataset(folder / "train"), Device.choose("auto", "float32")
    rows = stratified_sample(dataset, np.arange(len(dataset.labels)), IMAGES, 0)
    held = stratified_sample(dataset, rows, min(MOST_VALIDATION, int(0.4 * len(rows))), 1)
    training, validation = (Rows(part, dataset.labels[part]) for part in (np.setdiff1d(rows, held), held))

    def blueprint(params):
        channels, classes = dataset.channels, len(dataset.classes)
        return Blueprint(params=params, channels=channels, classes=classes, mean=[114], deviation=[58])

    def a_round(params):
        work = CNN.work(params.with_rounds(1), CNN.size(blueprint(params), 0), len(training.rows), 0)
        return Prices(SLOWDOWN_IN_FLOAT32).seconds(params, work)

    def fit(params, seconds, seed, **more):
        params = params.with_rounds(max(1, round(seconds / a_round(params))))
        pixels = dataset.pixels(params.shape, rows).open()
        task = Task(
            train=training, validation=validation, seed=seed, balance=0.5, score_balance=0.5, watched=False, **more
        )
        torch.manual_seed(seed)
        model = CNN.builder().build(blueprint(params))
        return train(model, params, pixels, task, device), model, pixels, task

    def sized(params):
        return params.changed(image_size=min(params.image_size, max(dataset.native_size)))

    outcome, model, pixels, task = fit(sized(CNN.pilot(SPACE)), 2, 0)
    kept = kept_when_flipped(model, outcome.logits, pixels, task, device)
    settled = CNN.settled_by(SPACE, [kept] if kept else [])
    print(folder.name, {flips: round(share, 2) for flips, share in kept.items()}, settled, flush=True)

    table, first, planner = [], sized(networks()[0]), Planner(1, 1, 1)
    for number, asked in enumerate(networks()):
        params, checkpoint = sized(asked).changed(**settled), None
        scale = planner.allowance(0, a_round(params) / a_round(first)) / planner.rungs[0]
        row = {"data": folder.name, "network": number} | {name: getattr(asked, name) for name in VARIED}
        row["learning_rate"] = round(row["learning_rate"], 5)
        for rung, seconds in enumerate(RUNGS):
            outcome = fit(params, seconds * scale, number, may_resume=True, resume=checkpoint)[0]
            checkpoint = outcome.checkpoint
            cost = len(outcome.history) * a_round(params)
            row |= {f"loss_{rung}": round(outcome.scores.loss, 4), f"seconds_{rung}": round(cost, 2)}
        table.append(row)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    folders = sorted(train.parent for train in parser.parse_args().suite.glob("*/train"))
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        rows = [row for table in pool.map(record, folders) for row in table]
    with TABLE.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
