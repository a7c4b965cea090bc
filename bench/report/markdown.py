"""The answer and the ranking as Markdown, to paste."""

import re
from collections.abc import Iterable, Iterator

from bench.report.answer import fine_print, headline, key_findings, metric_name
from bench.report.benchmarks import CAPTION, benchmark_tables
from bench.report.effect_words import family_title, sentences_by_family
from bench.report.next_steps import NOTHING_TO_DO, Step, next_steps
from bench.report.standings import standings
from bench.report.table import Cell, Table
from bench.store.summary import Summary
from bench.system.notation import one_line

MOST_SCREENED = 15
# An underscore inside a word is no markup, and backbones' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])")


def ranking_markdown(summary: Summary) -> str:
    run, tables = summary.run, [*standings(summary, MOST_SCREENED), *benchmark_tables(summary)]
    steps = next_steps(summary)
    blocks = [
        f"# {escaped(summary.name)}",
        escaped(headline(summary)),
        _bullets(key_findings(summary)),
        f"**Next:** {escaped('. '.join(step.title for step in steps))}." * bool(steps),
        *(f"## {escaped(one.title)}\n\n{markdown_grid(one)}\n\n{escaped(one.caption)}".rstrip() for one in tables),
        *[escaped(CAPTION)] * bool(summary.benchmarks),
        "## About these figures",
        _bullets(fine_print(summary)),
        escaped(f"Trained on {run.device} in {run.precision} ({run.system}) by:"),
        f"    {one_line(run.command)}",
        *_effects(summary),
        "## What to do next",
        *([block for step in steps for block in _step(step)] or [NOTHING_TO_DO]),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _effects(summary: Summary) -> Iterator[str]:
    for family, sentences in sentences_by_family(summary).items():
        yield f"## What the parameters do: {escaped(family_title(family).lower())}"
        yield escaped(f"In points of {metric_name(summary)} on held-out images.")
        yield _bullets(f"{name}: {sentence}" for name, sentence in sentences.items())


def _step(step: Step) -> list[str]:
    return [f"**{escaped(step.title)}.** {escaped(step.reason)}", *(f"    {one_line(one)}" for one in step.commands)]


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(sentence)}" for sentence in sentences)


def markdown_grid(table: Table) -> str:
    columns = table.columns
    lines = [
        [column.title for column in columns],
        ["--:" if column.numeric else ":--" for column in columns],
        *([_cell(row[column]) for column in columns] for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(cell: Cell) -> str:
    return escaped(f"{cell.text} ({cell.detail})" if cell.detail else cell.text)


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))
