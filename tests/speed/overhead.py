"""What sampling, storage and MLflow cost for each of many tiny trials, and how quick the light commands are.

    python tests/speed/overhead.py [--trials 500] [--ray ADDRESS]

The cost is the processor time of the coordinator and of MLflow's writer. The coordinator's alone bounds the
trials a second that it can serve.
"""

import argparse
import os
import statistics
import time
from pathlib import Path

import psutil
from measuring import PROGRAM, measure, scratch_folder

import bench
from tests.studies import draw_stripes

WINDOW = 500
SPACE = """
families = ["cnn"]

[cnn]
conv_layers = { min = 0, max = 1 }
layer_size = [2, 4]
epochs = { min = 1, max = 3 }
image_size = 4
batch_size = 64
start = []
"""


def writer_seconds() -> float:
    """MLflow's writer is the one child that is spawned; workers are forked from a server, or are Ray's."""
    children = (child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline()))
    return sum(sum(child.cpu_times()[:2]) for child in children)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=WINDOW)
    parser.add_argument("--ray")
    args = parser.parse_args()
    count, marks = 0, []

    def watch(trial: object) -> None:
        nonlocal count
        if count % WINDOW == 0:
            marks.append((time.perf_counter(), time.process_time(), writer_seconds()))
            if count:
                wall, coordinator, writer = (1000 * (b - a) / WINDOW for a, b in zip(*marks[-2:], strict=True))
                print(
                    f"to trial {count}: coordinator {coordinator:.1f} ms, MLflow {writer:.1f} ms, clock {wall:.1f} ms "
                    f"a trial; the coordinator could serve {1000 / coordinator:.0f} a second",
                    flush=True,
                )
        count += 1

    with scratch_folder() as scratch:
        os.environ["BENCH_CACHE"] = str(scratch / "cache")
        (scratch / "tiny.toml").write_text(SPACE)
        data = draw_stripes(Path(scratch, "data"), (20, 20))
        options = {"trials": args.trials + 1, "results": scratch, "ray": args.ray}
        bench.run_study(scratch / "tiny.toml", data=data, on_trial=watch, quiet=True, **options)
        for command in (
            ["report", "--study", "tiny", "--results", scratch],
            ["list", "--results", scratch],
            ["--help"],
        ):
            seconds = statistics.median(measure([*PROGRAM, *command], scratch).seconds for _ in range(3))
            print(f"{command[0]}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
