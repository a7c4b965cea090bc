"""Tables and sentences for rich. Everything is passed as `Text`, so no name is read as markup."""

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from bench.report.table import Cell, Column, Table
from bench.system.notation import one_line

WIDE = 110
WIDEST = 120


def plain(text: str, style: str = "") -> Text:
    return Text(one_line(text), style)


def print_text(console: Console, text: str, style: str = "") -> None:
    console.print(plain(text, style), width=WIDEST)


def print_table(console: Console, table: Table) -> None:
    columns = [column for column in table.columns if console.width >= WIDE or not column.optional]
    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False, expand=True
    )
    for column in columns:
        if column.numeric:
            drawn.add_column(plain(column.title), justify="right", no_wrap=True)
        else:
            drawn.add_column(plain(column.title), overflow="fold", ratio=int(column == _widest_text(table)) or None)
    for row in table.rows:
        drawn.add_row(*(_stacked(row[column]) for column in columns))
    print_text(console, table.title, "bold cyan")
    console.print(drawn, width=WIDEST)
    if table.caption:
        print_text(console, table.caption, "dim")
    console.print()


def _widest_text(table: Table) -> Column:
    """The column that takes up the slack."""
    texts = [column for column in table.columns if not column.numeric]
    return max(texts, key=lambda column: max(len(row[column].text) for row in table.rows))


def _stacked(cell: Cell) -> Text:
    return Text.assemble(plain(cell.text), "\n", plain(cell.detail, "dim")) if cell.detail else plain(cell.text)


def bullets(items: list[Text]) -> rich.table.Table:
    grid = rich.table.Table.grid(rich.table.Column(width=2), rich.table.Column(overflow="fold"))
    for item in items:
        grid.add_row("-", item)
    return grid
