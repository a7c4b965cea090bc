"""Measures every figure of docs/accuracy.md and docs/speed.md, and rewrites results/reference/.

    python tests/speed/published.py SUITE CRACKS_FULL OUT --keras-python PYTHON --autogluon-python PYTHON

It needs `BENCH_DATA`, cleanlab, and a machine with nothing else to do. docs/accuracy.md describes the data. Each step
leaves its output in OUT/STEP.txt, and the same command goes on after an interruption.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import HERE

REFERENCE = HERE.parent.parent / "results/reference"
FROM_SCRATCH = ("cracks", "scenes", "objects", "digits")
FLOAT32 = ("--precision", "float32")


def script(name: str, *arguments: object) -> list:
    return [sys.executable, HERE / f"{name}.py", *arguments]


def steps(suite: Path, all_cracks: Path, out: Path, keras: str, autogluon: str) -> Iterator[tuple[str, list]]:
    data, studies, scratch_made = Path(os.environ["BENCH_DATA"]).resolve(), out / "studies", out / "from-scratch"

    def study(name: str, options: list, *scoring: object) -> tuple[str, list]:
        return name, script("accuracy", "--seeds", 0, "--keep", studies / name, *scoring, "--", *options, *FLOAT32)

    yield study("cracks", ["--study", "cracks"], "--score-on", data / "cracks-extra")
    yield study("objects", ["--data", data / "objects"], "--score-on", data / "objects/test")
    yield study("digits", ["--data", suite / "digits"], "--score-on", suite / "digits/test")
    yield study("cracks-full", ["--study", "cracks-full", "--data", all_cracks, "--time", "60s"], "--memory")
    yield study("cracks-demo", ["--study", "cracks-demo"])
    yield study("cracks-grid", ["--study", "cracks-grid"], "--score-on", data / "cracks-extra")
    for name in ("tiles", "solar"):
        yield study(name, ["--data", suite / name], "--score-on", suite / name / "test")
    limits = ["--max-latency-ms", 5, "--max-size-mb", 5]
    yield study("limits", ["--study", "cracks", *limits], "--score-on", data / "cracks-extra")

    fit = [autogluon, HERE / "peers/autogluon_fit.py", "--seconds", 120]
    yield "autogluon-cracks", [*fit, data / "cracks", "--test", data / "cracks-extra"]
    for name in ("objects", "tiles", "solar"):
        yield f"autogluon-{name}", [*fit, suite / name]
    options = ["--no-flips", "digits", "scenes", "--seeds", 0, "--keep", scratch_made]
    yield "one-recipe", script("against_recipe", *(suite / name for name in FROM_SCRATCH), *options)
    options = ["--keras-python", keras, "--runs", 1, "--optuna-runs", 0, "--no-float32"]
    yield "same-work", script("same_work", data / "cracks", *options)

    models = [scratch_made / name for name in FROM_SCRATCH]
    models += [studies / name for name in ("cracks", "objects", "tiles", "solar")]
    yield "unfamiliar", script("unfamiliar", suite, *models)
    labelled = [suite / name / "train" for name in ("cracks", "digits", "scenes", "tiles", "solar")]
    yield "wrong-labels", script("wrong_labels", *labelled, "--seeds", 1, "--time", "50s", "--family", "pretrained")
    yield "predict", script("predict_speed", scratch_made / "cracks", data / "cracks-extra")
    yield "small-and-large", script("wide", data / "cracks/test", all_cracks, "--time", "40s", "--family", "cnn")
    yield "overhead", script("overhead", "--trials", 500)


def write_reference(studies: Path) -> None:
    """Without this machine's paths, which the suggested commands hold."""
    for name in ("cracks", "cracks-full", "cracks-grid", "digits", "objects"):
        ranking = (studies / name / "ranking.md").read_text(encoding="utf-8")
        kept = [block for block in ranking.partition("\n## What to do next")[0].split("\n\n") if block[:4] != "    "]
        text = "\n\n".join(kept).replace("# study\n", f"# {name}\n", 1).replace(") by:", ").")
        (REFERENCE / f"{name}.md").write_text(text.rstrip() + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("suite", "cracks_full", "out"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    for name in ("--keras-python", "--autogluon-python"):
        parser.add_argument(name, required=True, help="of its own environment: see its script in peers/")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name, command in steps(args.suite, args.cracks_full, args.out, args.keras_python, args.autogluon_python):
        if not (log := args.out / f"{name}.txt").exists():
            shutil.rmtree(args.out / "studies" / name, ignore_errors=True)
            began, done = time.time(), subprocess.run(list(map(str, command)), capture_output=True, text=True)
            print(f"== {name}, {time.time() - began:.0f} s\n{done.stdout[-4000:]}", flush=True)
            if done.returncode:
                print(f"It failed, and the same command tries it again:\n{done.stderr[-2000:]}", flush=True)
            else:
                log.write_text(done.stdout, encoding="utf-8")
    write_reference(args.out / "studies")


if __name__ == "__main__":
    main()
