"""Whether bfloat16 costs accuracy: the same trials, on the same seeds, in both precisions.

python tests/speed/precision.py DATA
"""

import argparse
import statistics
from pathlib import Path

from measuring import read_csv, run_study, scratch_folder
from scipy.stats import ttest_rel

ROWS = [f"{layers},{rate},2,none" for layers in (3, 4) for rate in (0.002, 0.003, 0.005, 0.008, 0.012)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data, accuracies = parser.parse_args().data, []
    for precision in ("auto", "float32"):
        with scratch_folder() as scratch:
            (scratch / "trials.csv").write_text("\n".join(["conv_layers,learning_rate,epochs,flips", *ROWS]))
            options = ["--data", data, "--limit", 10_000, "--only", scratch / "trials.csv", "--precision", precision]
            measured, summary = run_study(options, scratch)
            accuracies.append([float(row["validation_accuracy"]) for row in read_csv(scratch / "study/trials.csv")])
        print(f"{summary['run']['precision']}: {statistics.mean(accuracies[-1]):.2%} in {measured.seconds:.0f} s")
    low, high = ttest_rel(*accuracies).confidence_interval()
    print(f"the first minus float32: 95% interval {100 * low:+.2f} to {100 * high:+.2f} points")


if __name__ == "__main__":
    main()
