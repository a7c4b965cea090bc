"""This checkout against an earlier commit, over a suite of datasets, with each winner's stated and real latency.

    python tests/speed/against_release.py SUITE/* --times 40s 120s [-- more options]

Each dataset has `train/` and `test/`. The earlier commit gets 120 s, and `--release none` leaves it out.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import timeit
from collections import defaultdict
from pathlib import Path

import numpy as np
from measuring import HERE, PROGRAM, count_errors, measure, scratch_folder

import bench


def real_milliseconds(folder: Path) -> float:
    model = bench.load_model(folder, "cpu")
    rule = model.description.preprocessing
    pixels = np.zeros((1, *rule.shape, rule.channels), np.uint8)
    return 1000 * statistics.median(timeit.repeat(lambda: model.runtime(pixels), number=1, repeat=25))


def errors_of(label: str, program: list, data: Path, options: list, keep: Path | None) -> int:
    with scratch_folder() as scratch:
        where = ["--data", data, "--results", scratch / "results", "--name", "study", "--precision", "float32"]
        seconds, study = measure([*program, *where, *options], scratch).seconds, scratch / "results/study"
        best = json.loads((study / "summary.json").read_text(encoding="utf-8"))["ranking"][0]
        errors, images = best["test"]["errors"], best["test"]["images"]
        if images < len(list(data.glob("test/*/*"))):
            errors, images = count_errors(study / "best", data / "test", scratch)
        files = {file.stat().st_ino: file.stat().st_size for file in (scratch / "results").rglob("*")}
        print(
            f"{data.name}, {label}: {errors} errors of {images} in {seconds:.0f} s; {best['architecture']}; "
            f"{best['latency']['milliseconds']:.2f} ms stated and {real_milliseconds(study / 'best'):.2f} measured; "
            f"{(study / 'best/model.onnx').stat().st_size / 1e6:.1f} MB of {sum(files.values()) / 1e6:.0f} stored",
            flush=True,
        )
        if keep:
            shutil.copytree(study, keep / f"{data.name} {label}", ignore=shutil.ignore_patterns("*.onnx"))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--release", default="f0ee37c")
    parser.add_argument("--times", nargs="*", default=["40s", "120s"])
    parser.add_argument("--keep", type=Path, help="copy the studies here")
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    args, options = parser.parse_args(sys.argv[1:cut]), sys.argv[cut + 1 :]

    ratios = defaultdict(list)
    with scratch_folder() as earlier:
        if args.release != "none":
            subprocess.run(
                ["git", "archive", "-o", earlier / "code.tar", args.release], cwd=HERE.parent.parent, check=True
            )
            shutil.unpack_archive(earlier / "code.tar", earlier)
        for data in args.data:
            ours = {time: errors_of(time, PROGRAM, data, ["--time", time, *options], args.keep) for time in args.times}
            if args.release != "none":
                program = [sys.executable, earlier / "run_bench.py"]
                theirs = errors_of(args.release, program, data, ["--time", "120s", *options], args.keep)
                for time, errors in ours.items():
                    ratios[time].append(max(errors, 0.5) / max(theirs, 0.5))
    for time, own in ratios.items():
        print(f"{time}: {statistics.geometric_mean(own):.2f} times the errors of {args.release}")


if __name__ == "__main__":
    main()
