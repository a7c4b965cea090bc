"""Times every command, and the Python API, on each of several inputs.

    python tests/speed/wide.py INPUT [INPUT …] [--leave-gb 4] [--study-alone] --time 30s

`wide_inputs.py` draws the inputs. Further options are the study's. `audit` and the study each start on an empty cache.
"""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np
import psutil
from measuring import HERE, PROGRAM, measure, read_csv, run_study, scratch_folder

IN_PYTHON = {
    "load_study": "bench.load_study('study', results=scratch).trials",
    "predict": "bench.load_model(scratch / 'study').predict(data, as_frame=True)",
    "evaluate_models": "bench.evaluate_models(scratch / 'study', data)",
    "torch_module": "bench.load_model(scratch / 'study').torch_module()",
    "a 20 s study of as many 64×64 arrays": (
        "import numpy; count = sum(map(sum, bench.load_study(scratch / 'study').data.counts.values())); "
        "images = numpy.random.default_rng(0).integers(0, 256, (count, 64, 64, 3), 'uint8'); "
        "bench.run_study(data=(images, numpy.arange(count) % 2), time='20s', family='cnn', results=scratch)"
    ),
}


def time_study(data: Path, options: list[str], scratch: Path) -> None:
    study, summary = run_study(["--data", data, *options], scratch, watch_memory=True)
    best, cache = summary["ranking"][0], sum(file.stat().st_blocks * 512 for file in (scratch / "cache").rglob("*"))
    print(
        f"  study {study.seconds:.1f} s, peak {study.peak_gb:.2f} GB, cache {cache / 1e9:.2f} GB, "
        f"{sum(summary['trial_counts'].values())} trials; {best['architecture']} on {best['test']['trained_on']:,}"
    )
    speeds = [float(row["images_per_second"] or 0) for row in read_csv(scratch / "study/trials.csv")]
    print(f"  its median trial trained {statistics.median(speeds):,.0f} images a second", flush=True)


def time_other_commands(data: Path, scratch: Path) -> None:
    (cold := scratch / "cold").mkdir()
    audit = measure([*PROGRAM, "audit", data], cold, watch_memory=True)
    print(f"  audit {audit.seconds:.1f} s, peak {audit.peak_gb:.2f} GB", flush=True)
    stored, model = ["--study", "study", "--results", scratch], scratch / "study/best"
    commands = {
        "init": [*PROGRAM, "init", data, "--out", scratch / "new.toml"],
        "report": [*PROGRAM, "report", *stored],
        "export": [*PROGRAM, "export", *stored, "--out", scratch / "model"],
        "predict": [*PROGRAM, "predict", model, data, "--csv", scratch / "predictions.csv"],
        "predict --review": [*PROGRAM, "predict", model, data, "--review", scratch / "review.html"],
        "evaluate": [*PROGRAM, "evaluate", model, "--data", data, "--html", scratch / "evaluation.html"],
        "export --all-data": [*PROGRAM, "export", *stored, "--out", scratch / "model", "--all-data"],
    }
    start = "import pathlib, sys; sys.path.insert(0, sys.argv[1]); scratch, data = map(pathlib.Path, sys.argv[2:])"
    for name, code in IN_PYTHON.items():
        script = f"{start}; import bench; {code}"
        commands[f"{name} in Python"] = [sys.executable, "-c", script, HERE.parent.parent, scratch, data]
    for name, command in commands.items():
        print(f"  {name} {measure(command, scratch).seconds:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--leave-gb", type=float, help="occupy all other memory meanwhile")
    parser.add_argument("--study-alone", action="store_true", help="time no other command")
    args, options = parser.parse_known_args()
    spare = psutil.virtual_memory().available - int(args.leave_gb * 1e9) if args.leave_gb else 0
    _ballast = np.ones(max(spare, 0), np.uint8)
    for data in args.inputs:
        with scratch_folder() as scratch:
            print(data.name, flush=True)
            time_study(data.resolve(), options, scratch)
            if not args.study_alone:
                time_other_commands(data.resolve(), scratch)


if __name__ == "__main__":
    main()
