"""`benchmark`: time model folders on this device."""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from rich.console import Console

from bench.cli import add_results_option
from bench.export.benchmark import CSV_COLUMNS, CannotTime, Timing, add_options, time_engines
from bench.export.engines import engines_of
from bench.export.ownership import check_csv_target
from bench.export.timing_file import read_timings
from bench.predict.model import Model, load_model
from bench.report.bars import progress_bars
from bench.report.benchmarks import CAPTION, timing_table
from bench.report.terminal_table import plain, print_table, print_text
from bench.store.study_folder import StudyFolder
from bench.store.summary import Benchmark
from bench.system.errors import UserError
from bench.system.notation import one_line
from bench.system.processes import usable_cores
from bench.system.spreadsheet import write_csv

RUNTIMES, PRECISIONS = ("onnxruntime", "torch"), ("float32", "int8")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL", help="an export, a study's folder, or one of its finalists")
    add_options(parser)
    add("--runtimes", nargs="+", choices=RUNTIMES, default=RUNTIMES, help="(default: both)")
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="(default: both)")
    add("--from", dest="table", type=Path, metavar="FILE", help="time nothing: take the --csv of an export's script")
    add("--tracking-uri", metavar="URI", help="the MLflow store of the models' study, or `off`")
    add_results_option(parser)


def run(args: argparse.Namespace) -> None:
    if args.csv:
        check_csv_target(args.csv, "benchmark", CSV_COLUMNS[:3])
    models = {path: load_model(path, "cpu") for path in args.models}
    if args.table and len(models) > 1:
        raise UserError("--from holds the timings of one model: name only the folder that it was measured on.")
    timings = {
        path: read_timings(args.table, model) if args.table else _time(path, model, args)
        for path, model in models.items()
    }
    if not any(timings.values()):
        raise UserError("Nothing could be timed: try other --runtimes or --precisions, or smaller --batch-sizes.")
    # Files first, since printing ends the command when its reader, such as `head`, has gone.
    if args.csv:
        write_csv(args.csv, CSV_COLUMNS, ([str(path), *timing] for path in timings for timing in timings[path]))
    reports = _tell_studies([(models[path], timings[path]) for path in models if timings[path]], args)
    console = Console(highlight=False)
    for path, model in models.items():
        for device in dict.fromkeys(timing.device for timing in timings[path]):
            title = f"{path}: {model.description.architecture}, on {device}"
            print_table(console, timing_table(title, [one for one in timings[path] if one.device == device]))
    print_text(console, CAPTION, "dim")
    for file in [args.csv] * bool(args.csv) + reports:
        console.print(plain(f"Wrote {file}"), soft_wrap=True)


def _time(path: Path, model: Model, args: argparse.Namespace) -> list[Timing]:
    timings: list[Timing] = []
    rule = model.description.preprocessing.model_dump()
    with tempfile.TemporaryDirectory() as scratch, progress_bars() as progress:
        progress(activity := f"Timing {one_line(str(path))}", 0, 0)
        # All conversions come first, so that none runs beside a measurement.
        engines = list(engines_of(model, args.runtimes, args.precisions, Path(scratch), _warn))
        if not engines:
            _warn(f"{path} has no form for those --runtimes and --precisions.")
        try:
            for done, engine in enumerate(engines, 1):
                timings += time_engines([engine], rule, args, usable_cores(), _warn)
                progress(activity, done, len(engines))
        except CannotTime as error:
            raise UserError(str(error)) from error
    return timings


def _tell_studies(timed: list[tuple[Model, list[Timing]]], args: argparse.Namespace) -> list[Path]:
    """Returns the reports that now show them."""
    from bench.study.benchmarks import as_benchmarks, record, study_of

    by_study: dict[StudyFolder, list[Benchmark]] = defaultdict(list)
    reports = []
    for model, timings in timed:
        if study := study_of(model, args.results):
            by_study[study] += as_benchmarks(model, timings)
        elif args.table:
            _warn(f"No report gets these timings, since the model's study is not in {args.results}: see --results.")
    for study, benchmarks in by_study.items():
        try:
            record(study, benchmarks, args.tracking_uri, _warn)
            reports.append(study.report)
        except (UserError, OSError) as error:
            _warn(f"The report in {study.path} does not get these timings. {error}")
    return reports


def _warn(text: str) -> None:
    print(one_line(text), file=sys.stderr)
