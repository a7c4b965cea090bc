"""The default command: run or continue a study, or a suite of them."""

import argparse
import sys
from pathlib import Path

from bench.cli import STARTED, add_column_options, add_results_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    data_options = parser.add_argument_group("data")
    data = data_options.add_argument
    data(
        "--study",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="a shipped study or a study file; several are a suite",
    )
    data("--data", type=Path, metavar="PATH", help="a folder, an archive, a table of labels or pixels, or Parquet")
    data("--test-data", type=Path, metavar="PATH", help="a separate test set")
    data("--limit", type=int, metavar="N", help="train and validate on a stratified sample of N images")
    data("--group-by", metavar="subfolder|REGEX", help="photos that must stay on one side of the split")
    add_column_options(data_options)

    budget = parser.add_argument_group("budget").add_argument
    budget("--time", metavar="120s|5m|2h", help="for this whole command, baselines aside (default: 120s)")
    budget("--trials", type=int, metavar="N", help="the study's total of finished trials")

    aim = parser.add_argument_group("aim").add_argument
    metrics = ["f1", "accuracy", "balanced_accuracy", "positive_f1"]
    aim("--metric", type=_metric, choices=metrics, help="what is ranked (default: f1, the macro average)")
    aim("--positive", metavar="CLASS", help="the class to catch")
    aim("--min-recall", type=float, metavar="0.99", help="choose the threshold that catches this share of it")
    aim("--max-latency-ms", type=float, metavar="MS", help="the most that one image may take")
    aim("--max-size-mb", type=float, metavar="MB", help="the most that the model's ONNX file may take")
    aim("--max-params", type=int, metavar="N", help="the most parameters that a network may have")
    aim("--tolerance", type=float, metavar="POINTS", help="how far behind the fastest pick may be (default: 1)")

    search = parser.add_argument_group("search").add_argument
    search("--family", metavar="NAME", help="search only this family, such as cnn or pretrained (default: all)")
    search("--sampler", choices=["tpe", "random", "grid"], help="grid trains every combination as written")
    search("--repeats", type=int, metavar="N", help="seeds for each cell of a grid (default: 2)")
    search("--baselines", action=argparse.BooleanOptionalAction, help="train the baselines however long they take")
    search("--from", dest="from_study", metavar="STUDY", help="start from that study's finalists and split")
    search("--seed", type=int, metavar="N", help="of the split, the sampling and the training (default: 0)")
    search("--only", type=Path, metavar="TRIALS.csv", help="train exactly these rows, with no pruning or finals")

    where = parser.add_argument_group("where")
    where.add_argument("--name", help="of the study (default: that of the study file or the data)")
    add_results_option(where)
    where.add_argument("--workers", type=int, metavar="N", help="trials at once (default: one a core)")
    where.add_argument("--device", choices=["auto", "cpu", "cuda", "mps"])
    where.add_argument("--precision", choices=["auto", "float32"], help="auto is bfloat16 where that is faster")
    where.add_argument("--tracking-uri", metavar="URI|off", help="an MLflow server (default: results/mlflow.db)")
    where.add_argument("--ray", metavar="ADDRESS", help="train on this Ray cluster")


def run(args: argparse.Namespace) -> None:
    from bench.config.options import Options
    from bench.config.validation import validated
    from bench.study.run import run_displayed, study_console

    given = {name: value for name, value in vars(args).items() if value is not None}
    studies, options = given.pop("study", [None]), validated(Options, given, "Options")
    program = "python run_bench.py" if sys.argv[0].endswith(".py") else "run-bench"
    if len(studies) == 1:
        run_displayed(options.changed(study=studies[0]), STARTED, program, study_console())
    else:
        from bench.study.suite import run_together

        run_together(studies, options, STARTED, program, study_console())


def _metric(text: str) -> str:
    return text.lower().replace("-", "_").removeprefix("macro_")
