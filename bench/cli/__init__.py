"""The command line: arguments and progress. Each command is a module, which imports what is heavy when it runs."""

import argparse
import difflib
import gc
import io
import os
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from bench.system.errors import UserError
from bench.system.locations import DEFAULT_RESULTS

STARTED = time.time()
COMMANDS = {
    "list": "show the shipped studies and those in the results folder",
    "init": "write a study file that fits a dataset",
    "audit": "check a dataset: classes, sizes, unreadable files, copies and leaks",
    "report": "rank a stored study again, or compare several",
    "export": "write a model folder that works without this package",
    "predict": "classify images with a model folder",
    "evaluate": "score model folders on labelled images, and compare them",
    "benchmark": "time model folders on this device",
    "ui": "open MLflow's UI on the results folder",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def add_results_option(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    parser.add_argument(
        "--results", type=Path, default=DEFAULT_RESULTS, metavar="DIR", help="the results folder (default: ./results)"
    )


def add_column_options(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    parser.add_argument("--path-column", metavar="TITLE", help="the table's column that names the photos")
    parser.add_argument(
        "--label-column",
        metavar="TITLE",
        help="its column of labels; one-hot columns as A,B,C; or `folder` to use none",
    )


def main(arguments: list[str] | None = None) -> None:
    # At Python's default, the collector takes half of the time to list and split 400,000 images.
    gc.set_threshold(20_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wants. Python would flush once more as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except UserError as error:
        _fail(str(error), 2)
    except OSError as error:
        _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}", 2)
    except KeyboardInterrupt:
        _fail("Interrupted. Finished work is kept: the same command goes on from there.", 130)


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def _dispatch(arguments: list[str]) -> None:
    program = Path(sys.argv[0]).name
    if arguments and arguments[0] in COMMANDS:
        command, *arguments = arguments
        parser = Parser(prog=f"{program} {command}", description=COMMANDS[command], allow_abbrev=False)
    else:
        command, arguments = "run", arguments or ["--help"]
        parser = Parser(
            prog=program,
            usage="%(prog)s --study NAME | --data PATH [options]\n       %(prog)s COMMAND [options]",
            description="Search for the best image classifier for your data, rank the architectures, keep the winner.",
            epilog="commands:\n" + "\n".join(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items()),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
    module = import_module(f"bench.cli.{command}")
    module.add_arguments(parser)
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        known = [*parser._option_string_actions, *COMMANDS]
        nearest = difflib.get_close_matches(unknown[0].partition("=")[0], known, 1)
        parser.error(f"unknown argument '{unknown[0]}'" + (f" (did you mean {nearest[0]}?)" if nearest else ""))
    module.run(options)
