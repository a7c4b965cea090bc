"""The answer and the ranking as Markdown, to paste."""

import re

from bench.report.answer import findings, headline
from bench.report.benchmarks import CAPTION, benchmark_tables
from bench.report.standings import standings
from bench.report.table import Cell, Table
from bench.store.summary import Summary
from bench.system.notation import one_line

MOST_SCREENED = 15
# An underscore inside a word is no markup, and backbones' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])")


def ranking_markdown(summary: Summary) -> str:
    run, tables = summary.run, [*standings(summary, MOST_SCREENED), *benchmark_tables(summary)]
    blocks = [
        f"# {escaped(summary.name)}",
        escaped(headline(summary)),
        "\n".join(f"- {escaped(sentence)}" for sentence in findings(summary)),
        *(f"## {escaped(one.title)}\n\n{markdown_grid(one)}\n\n{escaped(one.caption)}".rstrip() for one in tables),
        *[escaped(CAPTION)] * bool(summary.benchmarks),
        escaped(f"Trained on {run.device} in {run.precision} ({run.system}) by:"),
        f"    {one_line(run.command)}",
    ]
    return "\n\n".join(blocks) + "\n"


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
