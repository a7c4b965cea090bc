"""`predict`: classify images with a model folder."""

import argparse
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from bench.cli import add_column_options
from bench.system.errors import UserError
from bench.system.progress import Progress

if TYPE_CHECKING:
    from bench.data.inputs import Input
    from bench.predict.model import Model

QUIET_SECONDS = 1
SMALLEST_TILE = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a folder that `export` wrote, a study's folder, or its best/")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="photos, folders, archives or tables")
    add("--csv", type=Path, metavar="FILE", help="write the predictions here, and show only their summary")
    add("--show", type=Path, metavar="FILE.png", help="draw the photos with their predictions and heat maps")
    add("--review", type=Path, metavar="FILE.html", help="a page on which to label the doubtful photos")
    add("--tile", action="store_true", help="classify overlapping tiles of large photos; --show draws what is found")
    add("--tile-size", type=int, metavar="PIXELS", help="implies --tile (default: the size of the training photos)")
    add("--threshold", type=float, metavar="P", help="call an image positive from this probability, 0 to 1")
    add("--positive", metavar="CLASS", help="the class of --threshold and --tile (default: the study's)")
    add("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto", help="where to run (default: auto)")
    add_column_options(parser)


def run(args: argparse.Namespace) -> None:
    from bench.data.inputs import list_inputs
    from bench.data.samples import Columns
    from bench.export.ownership import check_csv_target, check_page_target, check_picture_target
    from bench.predict.model import load_model
    from bench.predict.runtime import OnnxRuntime
    from bench.report.predictions import model_notes

    if args.tile_size is not None and args.tile_size < SMALLEST_TILE:
        raise UserError(f"--tile-size {args.tile_size} is too small: give {SMALLEST_TILE} pixels or more.")
    if args.csv:
        check_csv_target(args.csv)
    if args.show:
        check_picture_target(args.show)
    if args.review:
        if args.tile or args.tile_size:
            raise UserError("--review is for whole photos: leave it out, or --tile.")
        from bench.report.review_page import PAGE_MARK

        check_page_target(args.review, "--review", "predict", PAGE_MARK)
    inputs = list_inputs(args.inputs, Columns(args.path_column, args.label_column), _warn)
    model = load_model(args.model, args.device, args.positive)
    model.check_threshold(args.threshold)
    if not isinstance(model.runtime, OnnxRuntime):
        from bench.training.device import prepare_process

        prepare_process()
    if args.tile or args.tile_size:
        _predict_tiles(model, inputs, args)
    else:
        _predict_images(model, inputs, args)
    _print(model_notes(model.description, args.threshold))
    _print(f"Wrote {path}" for path in (args.csv, args.show, args.review) if path)


def _predict_images(model: Model, inputs: list[Input], args: argparse.Namespace) -> None:
    from bench.predict.model import classify
    from bench.predict.predictions import write_predictions
    from bench.report.predictions import prediction_summary, prediction_table

    with _progress_of_long_work() as progress:
        predictions = classify(model, inputs, args.threshold, progress, _name_unreadable)
    _count_unreadable(len(predictions.inputs), len(inputs))
    # Files first, since printing ends the command when its reader, such as `head`, has gone.
    if args.show:
        from bench.predict.photo_sheet import draw_predictions

        draw_predictions(args.show, model, predictions)
    if args.review:
        from bench.report.review_page import write_review_page

        write_review_page(args.review, model.description, predictions)
    if args.csv:
        write_predictions(args.csv, model.description, predictions)
    else:
        _print(prediction_table(predictions))
    if len(inputs) > 1:
        _print([*[""] * (not args.csv), *prediction_summary(predictions)])


def _predict_tiles(model: Model, inputs: list[Input], args: argparse.Namespace) -> None:
    from bench.predict.tile_map import draw_tiles
    from bench.predict.tiles import classify_tiles, write_tiles
    from bench.report.predictions import tile_summary

    tile = (args.tile_size, args.tile_size) if args.tile_size else model.description.preprocessing.native_size
    with _progress_of_long_work() as progress:
        photos = classify_tiles(model, inputs, tile, args.threshold, progress, _name_unreadable)
    _count_unreadable(len(photos), len(inputs))
    if args.csv:
        write_tiles(args.csv, model.description, photos)
    if args.show:
        draw_tiles(args.show, model.description, photos)
    _print(map(tile_summary, photos))
    if not args.show:
        print("Add --show FILE.png to draw where each class was found.")


@contextmanager
def _progress_of_long_work() -> Iterator[Progress]:
    from bench.report.bars import progress_bars

    start = time.monotonic()
    with progress_bars() as progress:

        def show_when_long(activity: str, done: int, total: int) -> None:
            if time.monotonic() - start > QUIET_SECONDS:
                progress(activity, done, total)

        yield show_when_long


def _warn(text: str) -> None:
    from bench.system.notation import one_line

    print(one_line(text), file=sys.stderr)


def _name_unreadable(name: str, reason: Exception) -> None:
    _warn(f"Skipped {name}: {reason}")


def _count_unreadable(read: int, given: int) -> None:
    if not read:
        raise UserError("No image could be read: give photos in a common format, such as JPEG or PNG.")
    if read < given:
        print(f"{given - read:,} of {given:,} could not be read.", file=sys.stderr)


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)
