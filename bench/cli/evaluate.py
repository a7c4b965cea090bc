"""`evaluate`: score model folders on labelled images, and compare them."""

import argparse
from pathlib import Path

from bench.cli import add_column_options, add_results_option
from bench.system.notation import METRIC_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL", help="an export, a study's folder, or one of its finalists")
    add("--data", type=Path, required=True, metavar="PATH", help="labelled images, in any form that a study reads")
    add("--csv", type=Path, metavar="FILE", help="write the scores here, a row a model")
    add("--html", type=Path, metavar="FILE", help="write a page with the confusion matrices and the mistakes")
    add("--metric", choices=METRIC_NAMES, help="what the verdict is about (default: that of the first model's study)")
    add("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto", help="where to run (default: auto)")
    add_column_options(parser)
    add_results_option(parser)


def run(args: argparse.Namespace) -> None:
    from rich.console import Console

    from bench.report.bars import progress_bars
    from bench.report.evaluation import confusion_table, remarks, summary_tables, verdict
    from bench.report.terminal_table import WIDEST, plain, print_table, print_text
    from bench.study.evaluate import evaluate_models

    with progress_bars() as progress:
        evaluation = evaluate_models(**vars(args), progress=progress)
    console = Console(highlight=False)
    confusions = (confusion_table(evaluation, one, min(console.width, WIDEST)) for one in evaluation.models)
    for table in (*filter(None, confusions), *summary_tables(evaluation)):
        print_table(console, table)
    print_text(console, verdict(evaluation), "bold")
    console.print()
    for remark in remarks(evaluation):
        print_text(console, f"- {remark}")
    for file in filter(None, (args.csv, args.html)):
        console.print(plain(f"Wrote {file}"), soft_wrap=True)
    if not args.html and any(one.mistakes for one in evaluation.models):
        print_text(console, "Add --html FILE to see the mistakes as pictures.", "dim")
