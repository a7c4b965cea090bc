"""`report`: rank a stored study again, or compare several."""

import argparse
from typing import TYPE_CHECKING

from bench.cli import add_results_option
from bench.system.errors import UserError

if TYPE_CHECKING:
    from bench.store.study_folder import StudyFolder
    from bench.store.summary import Summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--study",
        required=True,
        nargs="+",
        action="extend",
        metavar="NAME",
        help="a stored study; several are compared",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="POINTS",
        help="how far behind the best the fastest pick may be (default: as in the study)",
    )
    add_results_option(parser)


def run(args: argparse.Namespace) -> None:
    if args.tolerance is not None and not 0 <= args.tolerance <= 100:
        raise UserError(f"--tolerance is {args.tolerance:g}: give points between 0 and 100, such as 0.5.")
    tolerance = None if args.tolerance is None else args.tolerance / 100

    from rich.console import Console

    from bench.report.terminal import print_summary
    from bench.store.study_folder import StudyFolder
    from bench.study.comparing import compare_stored

    folders = list(dict.fromkeys(StudyFolder.existing(args.results, name) for name in args.study))
    if len(folders) == 1:
        print_summary(_rank_again(folders[0], tolerance), Console(), folders[0])
        return
    for folder in folders if tolerance is not None else []:
        _rank_again(folder, tolerance)
    compare_stored(folders, Console())


def _rank_again(folder: StudyFolder, tolerance: float | None) -> Summary:
    from bench.report.files import rewrite_reports
    from bench.store.study_folder import locked

    with locked(folder):
        return rewrite_reports(folder, tolerance)[0]
