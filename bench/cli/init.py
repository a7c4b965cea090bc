"""`init`: write a commented study file that fits a dataset."""

import argparse
from pathlib import Path

from bench.cli import add_column_options
from bench.system.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="a folder, archive, table, Parquet or IDX file")
    parser.add_argument("--out", type=Path, metavar="FILE.toml", help="where to write it (default: the data's name)")
    parser.add_argument("--test-data", type=Path, metavar="PATH", help="a separate test set")
    parser.add_argument("--group-by", metavar="subfolder|REGEX", help="which photos belong together")
    add_column_options(parser)


def run(args: argparse.Namespace) -> None:
    from bench.config.options import name_of_data
    from bench.data.dataset import load_dataset
    from bench.data.samples import Columns
    from bench.report.audit import audit_lines
    from bench.report.bars import progress_bars
    from bench.study.template import fitted_study_file
    from bench.system.atomic import write_atomically
    from bench.system.shell import shell_words

    out = args.out or Path(f"{name_of_data(args.path)}.toml")
    if out.exists():
        raise UserError(f"{out} exists already: edit it, or name another file with --out.")
    columns = Columns(args.path_column, args.label_column)
    with progress_bars() as progress:
        dataset = load_dataset(
            args.path, test_path=args.test_data, group_by=args.group_by, columns=columns, progress=progress
        )
    write_atomically(out, fitted_study_file(dataset, out, args.test_data, args.group_by, columns))
    print(*audit_lines(dataset.audit), sep="\n")
    print(f"\nWrote {out}. Edit it, and run it with: --study {shell_words([str(out)])}")
