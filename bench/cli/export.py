"""`export`: write a model folder that works without this package."""

import argparse
from pathlib import Path

from bench.cli import add_results_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--study", required=True, metavar="NAME", help="a finished study")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new folder, or an earlier export")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--pick", choices=("best", "fastest"), help="one of the report's two picks (default: best)")
    which.add_argument("--trial", type=int, metavar="N", help="any trial; all but the finalists are trained again")
    parser.add_argument("--int8", action="store_true", help="in 8 bits, if that loses no more than the tolerance")
    parser.add_argument("--all-data", action="store_true", help="train it again on the test images too")
    add_results_option(parser)


def run(args: argparse.Namespace) -> None:
    from bench.predict.drawing import GENERATED_MODEL
    from bench.report.bars import progress_bars
    from bench.report.predictions import int8_sentences, score_sentences
    from bench.study.export import export_model
    from bench.system.notation import one_line

    pick = (args.pick or "best") if args.trial is None else args.trial
    with progress_bars() as progress:
        export = export_model(
            args.study,
            args.out,
            pick=pick,
            int8=args.int8,
            all_data=args.all_data,
            results=args.results,
            progress=progress,
        )
    description = export.description
    print(f"Exported trial {description.trial}, {description.architecture}, to {args.out}")
    if pick == "fastest" and export.is_winner:
        print("That is the winner: no faster finalist is shown to be within the tolerance of it.")
    print(description.training)
    print(*map(one_line, [*score_sentences(description), *int8_sentences(description)]), sep="\n")
    if description.generated_data:
        print(GENERATED_MODEL)
    rivals = "A batch and its images one by one" if description.runs_only_in_onnx else "ONNX and torch"
    print(f"{rivals} agree to {export.difference:.1e}. {args.out / 'README.md'} says how to use it.")
