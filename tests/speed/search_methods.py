"""The sampler and the pruner against random search and no pruning, at equal time.

    python tests/speed/search_methods.py DATA [--seeds 5] [--time 30s]

The space is wide and has no starts, so that the methods differ in nothing else. A search is judged by its best
validation loss, which is what it minimises, and by its winner's test accuracy.
"""

import argparse
import statistics
from pathlib import Path

from measuring import run_study, scratch_folder
from scipy.stats import ttest_rel

METHODS = {"TPE with pruning": ("tpe", "true"), "random search": ("random", "false"), "no pruning": ("tpe", "false")}
SPACE = """
families = ["cnn"]

[cnn]
conv_layers = { min = 0, max = 4 }
layer_size = [4, 8, 16]
learning_rate = { min = 0.0001, max = 0.1, log = true }
epochs = { min = 3, max = 12 }
image_size = [16, 24]
batch_size = 64
start = []
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--time", default="30s")
    parser.add_argument("--limit", type=int, default=800)
    args = parser.parse_args()

    results = {name: [] for name in METHODS}
    for seed in range(args.seeds):
        for name, (sampler, pruning) in METHODS.items():
            with scratch_folder() as scratch:
                (scratch / "space.toml").write_text(f'sampler = "{sampler}"\npruning = {pruning}\n{SPACE}')
                options = ["--study", scratch / "space.toml", "--data", args.data, "--limit", args.limit]
                _, summary = run_study(
                    [*options, "--time", args.time, "--seed", seed, "--tracking-uri", "off"], scratch
                )
            loss = min(entry["search_loss"] for entry in summary["ranking"])
            accuracy = summary["ranking"][0]["test"]["accuracy"]["value"]
            results[name].append((sum(summary["trial_counts"].values()), loss, accuracy))
            print(
                f"seed {seed}, {name}: {results[name][-1][0]} trials, loss {loss:.4f}, test {accuracy:.2%}", flush=True
            )

    _, our_losses, our_accuracies = zip(*results["TPE with pruning"], strict=True)
    for name, runs in results.items():
        trials, losses, accuracies = zip(*runs, strict=True)
        line = f"{name}: {statistics.mean(trials):.0f} trials"
        for what, values, ours in (("loss", losses, our_losses), ("test accuracy", accuracies, our_accuracies)):
            line += f", {what} {statistics.mean(values):.4f}"
            if name != "TPE with pruning":
                low, high = ttest_rel(values, ours).confidence_interval()
                line += f" (minus ours: {low:+.4f} to {high:+.4f})"
        print(line)


if __name__ == "__main__":
    main()
