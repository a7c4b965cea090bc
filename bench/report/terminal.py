"""A study's result in the terminal."""

from pathlib import Path

import rich.table
from rich.console import Console

from bench.report.answer import findings, headline
from bench.report.comparison import comparison_tables
from bench.report.standings import standings
from bench.report.terminal_table import WIDEST, plain, print_table, print_text
from bench.store.study_folder import StudyFolder
from bench.store.summary import Summary
from bench.system.publication import set_aside

MOST_SCREENED = 5
MOST_WITHOUT_FINALS = 20


def print_summary(summary: Summary, console: Console, folder: StudyFolder) -> None:
    """The tables come first, so that the answer is what stays on the screen."""
    console.print()
    for table in standings(summary, MOST_SCREENED if summary.finals else MOST_WITHOUT_FINALS):
        print_table(console, table)
    print_text(console, headline(summary), "bold")
    console.print()
    bullets = rich.table.Table.grid(rich.table.Column(width=2), rich.table.Column(overflow="fold"))
    for sentence in findings(summary):
        bullets.add_row("-", plain(sentence))
    console.print(bullets, width=WIDEST)
    console.print()
    # Paths are never wrapped, so that they can be copied.
    console.print(plain(f"Report  {folder.report}"), soft_wrap=True)
    console.print(plain(f"Tables  ranking.csv, ranking.md and trials.csv in {folder.path}"), soft_wrap=True)
    for file in set_aside(folder.path):
        console.print(plain(f"        {file.name} is the new version of a file that is open elsewhere"), soft_wrap=True)
    if folder.best.is_dir():
        console.print(plain(f"Model   {folder.best}"), soft_wrap=True)


def print_comparison(summaries: list[Summary], console: Console, page: Path) -> None:
    for table in comparison_tables(summaries):
        print_table(console, table)
    console.print(plain(f"Comparison  {page}"), soft_wrap=True)
