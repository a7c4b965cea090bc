"""The search from scratch against one fixed recipe, over a suite of datasets.

    python tests/speed/against_recipe.py SUITE/* --no-flips digits signs

Each dataset has `train/` and `test/`. The recipe, peers/one_recipe.py, trains for 100 s. One runs on each core.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import HERE, count_errors, measure, run_study, scratch_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--keep", type=Path, help="copy each first winner here, under its data's name")
    parser.add_argument("--no-flips", nargs="*", default=[], metavar="NAME", help="the recipe's, by folder name")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--time", default="120s")
    args = parser.parse_args()

    def recipe(run):
        data, seed = run
        command = [sys.executable, HERE / "peers/one_recipe.py", data, "--seconds", 100, "--seed", seed]
        with scratch_folder() as scratch:
            output = measure(command + ["--no-flips"] * (data.name in args.no_flips), scratch).output
        return json.loads(next(line for line in output.splitlines() if line.startswith("{")))["errors"]

    def search(run):
        data, seed = run
        options = ["--data", data, "--family", "cnn", "--precision", "float32", "--time", args.time, "--seed", seed]
        with scratch_folder() as scratch:
            measured, summary = run_study(options, scratch)
            errors, _ = count_errors(scratch / "study/best", data / "test", scratch)
            if args.keep and seed == args.seeds[0]:
                shutil.copytree(scratch / "study/best", args.keep / data.name)
        finalists = [entry["architecture"] for entry in summary["ranking"] if entry["status"] == "finalist"]
        print(f"{data.name}, seed {seed}: {errors} errors in {measured.seconds:.0f} s; {finalists}", flush=True)
        return errors

    runs = [(data, seed) for seed in args.seeds for data in args.data]
    ours = dict(zip(runs, map(search, runs), strict=True))
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        theirs = dict(zip(runs, pool.map(recipe, runs), strict=True))
    ratios = []
    for data in args.data:
        own, peer = ([errors[data, seed] for seed in args.seeds] for errors in (ours, theirs))
        ratios.append(sum(own) / sum(peer))
        print(f"{data.name}: {own} against {peer}, {ratios[-1]:.2f}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
