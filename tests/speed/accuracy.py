"""How good a model a study gives in its time, from empty caches, over several seeds.

    python tests/speed/accuracy.py [--score-on IMAGES] [--seeds 0 1 2] -- --study cracks --time 120s

The winner is scored with `predict` on IMAGES; without them, the study's own test split counts.
"""

import argparse
import os
import shutil
import statistics
from pathlib import Path

from measuring import count_errors, run_study, scratch_folder
from scipy.stats import binomtest

from bench.data.dataset import load_dataset
from bench.store.manifest import read_split
from bench.store.study_folder import StudyFolder


def link_test_split(source: Path, scratch: Path) -> Path:
    """The whole test split as class folders, for a study of photos that had time for only a sample of it."""
    os.environ["BENCH_CACHE"] = str(scratch / "cache")
    dataset = load_dataset(source)
    for row in read_split(StudyFolder(scratch / "study")).test:
        photo, folder = source / dataset.names[row], scratch / "test" / dataset.classes[dataset.labels[row]]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{row}{photo.suffix}").symlink_to(photo)
    return scratch / "test"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--score-on", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--memory", action="store_true", help="also watch the peak memory, which costs a little time")
    parser.add_argument("--keep", type=Path, help="copy the first seed's study here")
    parser.add_argument("study", nargs="+", help="the study's options, after --")
    args = parser.parse_args()

    accuracies = []
    for seed in args.seeds:
        with scratch_folder() as scratch:
            measured, summary = run_study([*args.study, "--seed", seed, "--no-baselines"], scratch, args.memory)
            best = summary["ranking"][0]
            errors, images = best["test"]["errors"], best["test"]["images"]
            if args.score_on or images < sum(summary["data"]["counts"]["test"]):
                scored = args.score_on or link_test_split(Path(summary["data"]["source"]), scratch)
                errors, images = count_errors(scratch / "study/best", scored, scratch)
            if args.keep and seed == args.seeds[0]:
                shutil.copytree(scratch / "study", args.keep)
        for line in measured.output.splitlines():
            if line.startswith("Grid:"):
                print(line)
        accuracies.append(1 - errors / images)
        low, high = binomtest(errors, images).proportion_ci(method="wilson")
        print(
            f"seed {seed}: {errors} errors of {images} (95% interval {low * images:.0f} to {high * images:.0f}), "
            f"{measured.seconds:.1f} s, {sum(summary['trial_counts'].values())} trials, {best['architecture']}"
            + f", peak {measured.peak_gb:.2f} GB"
            * args.memory,
            flush=True,
        )
    print(f"mean accuracy {statistics.mean(accuracies):.2%}")


if __name__ == "__main__":
    main()
