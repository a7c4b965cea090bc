"""`list`: the shipped studies and the stored ones."""

import argparse

from bench.cli import add_results_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_results_option(parser)


def run(args: argparse.Namespace) -> None:
    from rich.console import Console

    from bench.report.listing import shipped_table, stored_table, suites_table
    from bench.report.terminal_table import print_table, print_text

    console = Console()
    print_table(console, shipped_table())
    stored = stored_table(args.results)
    if stored.rows:
        print_table(console, stored)
    else:
        print_text(console, f"There are no studies in {args.results} yet. Start one with --study NAME or --data PATH.")
    if (suites := suites_table(args.results)).rows:
        print_table(console, suites)
