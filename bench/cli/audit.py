"""`audit`: what is in a dataset, and what is wrong with it."""

import argparse
from pathlib import Path

from bench.cli import add_column_options
from bench.system.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a folder, archive, table, Parquet or IDX file")
    parser.add_argument("--test-data", type=Path, metavar="PATH", help="a separate test set, to look for leaks into it")
    parser.add_argument("--group-by", metavar="subfolder|REGEX", help="which photos belong together")
    add_column_options(parser)
    parser.add_argument("--grid", type=Path, metavar="OUT.png", help="save a picture with samples of each class")


def run(args: argparse.Namespace) -> None:
    from bench.data.audit import MOST_EXAMPLES
    from bench.data.dataset import load_dataset
    from bench.data.grid import sample_grid
    from bench.data.samples import Columns
    from bench.report.audit import audit_findings, audit_lines
    from bench.report.bars import progress_bars
    from bench.system.atomic import atomic_path

    if args.grid and args.grid.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UserError(f"--grid {args.grid} names no picture: end it in .png or .jpg.")
    columns = Columns(args.path_column, args.label_column)
    with progress_bars() as progress:
        dataset = load_dataset(
            args.path, test_path=args.test_data, group_by=args.group_by, columns=columns, progress=progress
        )
    print(*audit_lines(dataset.audit, examples=0), sep="\n")
    for title, finding in audit_findings(dataset.audit).items():
        more = f", the first {MOST_EXAMPLES}" if finding.count > MOST_EXAMPLES else ""
        print(f"\n{title}{more}:", *finding.examples, sep="\n  ")
    if args.grid is None:
        print("\nAdd --grid samples.png to see samples of each class.")
        return
    try:
        with atomic_path(args.grid) as scratch:
            sample_grid(dataset).save(scratch)
    except OSError as error:
        raise UserError(f"Cannot write {args.grid} ({error.strerror}): give --grid another path.") from error
    print(f"\nSamples of each class: {args.grid}")
