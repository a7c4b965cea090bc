"""The peers' eight trials, by us and by each peer in turn: whole processes, empty caches, MLflow on.

    python tests/speed/same_work.py CRACKS --keras-python KERAS_ENV/bin/python

CRACKS holds train/ and test/. KerasTuner needs its own environment: see peers/keras_search.py.
"""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from measuring import HERE, measure, read_csv, run_study, scratch_folder

TRIALS = HERE / "peers/trials.csv"


def ours(data: Path, seed: int, precision: str) -> tuple[float, float]:
    options = ["--study", HERE / "same_work.toml", "--data", data, "--only", TRIALS, "--precision", precision]
    with scratch_folder() as scratch:
        measured, _ = run_study([*options, "--seed", seed], scratch)
        accuracies = [float(row["validation_accuracy"]) for row in read_csv(scratch / "study/trials.csv")]
    return measured.seconds, statistics.mean(accuracies)


def peer(python: str, script: str, data: Path, seed: int) -> tuple[float, float]:
    """By the peer's own clock, which stops before it tests its winner and exits."""
    with scratch_folder() as scratch:
        output = measure([python, HERE / "peers" / script, data, "--trials", TRIALS, "--seed", seed], scratch).output
    result = json.loads(next(line for line in reversed(output.splitlines()) if line.startswith("{")))
    return result["seconds"], result["validation_accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keras-python", required=True)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--optuna-runs", type=int, default=3, help="plain Optuna takes minutes a run")
    parser.add_argument("--no-float32", action="store_true", help="for a processor on which that is the default")
    args = parser.parse_args()

    results = defaultdict(list)
    for seed in range(args.runs):
        results["ours"].append(ours(args.data, seed, "auto"))
        if not args.no_float32:
            results["ours in float32"].append(ours(args.data, seed, "float32"))
        results["KerasTuner"].append(peer(args.keras_python, "keras_search.py", args.data, seed))
        if seed < args.optuna_runs:
            results["plain Optuna"].append(peer(sys.executable, "plain_optuna.py", args.data, seed))
    medians = {name: statistics.median(seconds for seconds, _ in runs) for name, runs in results.items()}
    for name, runs in results.items():
        times, accuracies = zip(*runs, strict=True)
        ratios = [f"{medians[name] / median:.2f}× {own}" for own, median in medians.items() if own.startswith("ours")]
        print(
            f"{name}: median {medians[name]:.1f} s of {[round(seconds, 1) for seconds in times]}, "
            f"{', '.join(ratios)}; "
            f"validation accuracy {statistics.mean(accuracies):.2%} of {[round(a, 3) for a in accuracies]}"
        )


if __name__ == "__main__":
    main()
