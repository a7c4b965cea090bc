"""A study's result in the terminal."""

from rich.console import Console
from rich.text import Text

from bench.report.answer import fine_print, headline, key_findings, metric_name
from bench.report.effect_words import TOO_LITTLE, family_title, sentences_by_family, undecided
from bench.report.next_steps import next_steps
from bench.report.standings import standings
from bench.report.terminal_table import WIDEST, bullets, plain, print_table, print_text
from bench.store.study_folder import StudyFolder
from bench.store.summary import Summary
from bench.system.publication import set_aside

MOST_SCREENED = 5
MOST_WITHOUT_FINALS = 20


def print_summary(summary: Summary, console: Console, folder: StudyFolder) -> None:
    """The details come first, so that the answer and what to do next are what stays on the screen."""
    console.print()
    for table in standings(summary, MOST_SCREENED if summary.finals else MOST_WITHOUT_FINALS):
        print_table(console, table)
    _print_bullets(console, fine_print(summary), "About these figures")
    _print_effects(console, summary)
    print_text(console, headline(summary), "bold")
    console.print()
    _print_bullets(console, key_findings(summary))
    _print_steps(console, summary)
    # Paths are never wrapped, so that they can be copied.
    console.print(plain(f"Report  {folder.report}"), soft_wrap=True)
    console.print(
        plain(f"Tables  {'grid.csv, ' * bool(summary.grid)}ranking.csv, ranking.md and trials.csv in {folder.path}"),
        soft_wrap=True,
    )
    if (check := summary.diagnosis.labels) and check.suspects:
        console.print(plain(f"Labels  {folder.suspects}"), soft_wrap=True)
    for file in set_aside(folder.path):
        console.print(plain(f"        {file.name} is the new version of a file that is open elsewhere"), soft_wrap=True)
    if folder.best.is_dir():
        console.print(plain(f"Model   {folder.best}"), soft_wrap=True)


def _print_effects(console: Console, summary: Summary) -> None:
    """The page has a sentence for every core parameter. Here, those with nothing to show share a line."""
    for family, sentences in sentences_by_family(summary, only_telling=True).items():
        lines = [f"{name}: {sentence}" for name, sentence in sentences.items()]
        lines += [f"{TOO_LITTLE}: {', '.join(names)}."] if (names := undecided(summary, family)) else []
        _print_bullets(console, lines, f"{family_title(family)}: what the parameters do to {metric_name(summary)}")


def _print_steps(console: Console, summary: Summary) -> None:
    if not (steps := next_steps(summary)):
        return
    print_text(console, "What to do next", "bold cyan")
    for step in steps:
        console.print(bullets([Text.assemble(plain(f"{step.title}. ", "bold"), plain(step.reason))]), width=WIDEST)
        for command in step.commands:
            console.print(plain(f"    {command}", "green"), soft_wrap=True)
    console.print()


def _print_bullets(console: Console, sentences: list[str], title: str = "") -> None:
    if not sentences:
        return
    if title:
        print_text(console, title, "bold cyan")
    console.print(bullets(list(map(plain, sentences))), width=WIDEST)
    console.print()
