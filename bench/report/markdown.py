"""The answer and the ranking as Markdown, to paste."""

import re

from bench.report.answer import findings, headline
from bench.report.notation import one_line
from bench.report.standings import standings
from bench.report.table import Cell, Table
from bench.summary import Summary

MOST_SCREENED = 15
# An underscore inside a word is no markup, and backbones' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])")


def ranking_markdown(summary: Summary) -> str:
    run = summary.run
    blocks = [
        f"# {_escaped(summary.name)}",
        _escaped(headline(summary)),
        "\n".join(f"- {_escaped(sentence)}" for sentence in findings(summary)),
        *map(_table, standings(summary, MOST_SCREENED)),
        _escaped(f"Trained on {run.device} in {run.precision} ({run.system}) by:"),
        f"    {one_line(run.command)}",
    ]
    return "\n\n".join(blocks) + "\n"


def _table(table: Table) -> str:
    columns = table.columns
    lines = [
        [column.title for column in columns],
        ["--:" if column.numeric else ":--" for column in columns],
        *([_cell(row[column]) for column in columns] for row in table.rows),
    ]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"## {table.title}\n\n{grid}\n\n{_escaped(table.caption)}".rstrip()


def _cell(cell: Cell) -> str:
    return _escaped(f"{cell.text} ({cell.detail})" if cell.detail else cell.text)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))
