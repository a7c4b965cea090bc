"""Changes 4% of a set's labels at random, and counts those among the first suspects, in a list twice that long.

    python tests/speed/wrong_labels.py FOLDER... [--seeds 3] [--time 2m | --trials N] [--family NAME]

Each folder has a folder for each class. Every seed is a whole study. If cleanlab is installed, it is given the same
predictions. Only changed labels among the checked images count, since test images are never listed.
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
from measuring import read_csv, scratch_folder

import bench
from bench.study import diagnosis

CHANGED_SHARE = 0.04


def plant(source: Path, target: Path, seed: int) -> set[str]:
    """Links the photos into `target`, some under another class. Returns the file names of those."""
    files, random = sorted(source.resolve().glob("*/*")), np.random.default_rng(seed)
    classes, planted = sorted({file.parent.name for file in files}), set()
    changed = set(random.choice(len(files), round(CHANGED_SHARE * len(files)), replace=False).tolist())
    for number, file in enumerate(files):
        others = [name for name in classes if name != file.parent.name]
        link = target / (random.choice(others) if number in changed else file.parent.name) / f"{number}{file.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
        planted |= {link.name} if number in changed else set()
    return planted


def lists_of_cleanlab(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    """Its default list of issues, and its default ranking of every image."""
    try:
        from cleanlab.filter import find_label_issues
        from cleanlab.rank import get_label_quality_scores
    except ImportError:
        return {}
    return {
        "cleanlab's issues": find_label_issues(
            labels, probabilities, return_indices_ranked_by="self_confidence", n_jobs=1
        ),
        "cleanlab's ranking": np.argsort(get_label_quality_scores(labels, probabilities)),
    }


def measure(source: Path, seed: int, options: dict[str, str]) -> dict[str, int]:
    with (
        scratch_folder() as scratch,
        mock.patch.object(diagnosis, "write_suspects", wraps=diagnosis.write_suspects) as spy,
    ):
        planted = plant(source, scratch / "data", seed)
        where = {"data": scratch / "data", "results": scratch / "results", "tracking_uri": "off"}
        check = bench.run_study(**where, seed=seed, quiet=True, **options).diagnosis.labels
        ours = [Path(row["path"]).name for row in read_csv(scratch / "results/data/suspects.csv")]
    _, costs, (rows, probabilities, *_), *_ = spy.call_args.args
    names = np.array([Path(costs.subsets.dataset.names[row]).name for row in rows])
    theirs = lists_of_cleanlab(costs.subsets.dataset.labels[rows], probabilities)
    count = len(planted & set(names))
    lists = {"suspects.csv": ours} | {name: names[order] for name, order in theirs.items()}
    found = {name: len(planted & set(listed[: 2 * count])) for name, listed in lists.items()}
    print(source, f"seed {seed}:", check, f"changed={count}", found, flush=True)
    return {"changed": count} | found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    for option in ("time", "trials", "family", "study", "workers"):
        parser.add_argument(f"--{option}", help="passed to the study")
    options = {name: value for name, value in vars(parser.parse_args()).items() if value}
    folders, seeds = options.pop("folders"), options.pop("seeds")
    for folder in folders:
        runs = [measure(folder, seed, options) for seed in range(seeds)]
        changed = sum(run.pop("changed") for run in runs)
        shares = (f"{name} {sum(run[name] for run in runs) / changed:.1%}" for name in runs[0])
        print(f"{folder}: of {changed} changed labels, {', '.join(shares)}", flush=True)
