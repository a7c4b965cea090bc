"""Architectures by datasets, with the variants of one backbone or family together."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched

from bench.config.params import Params
from bench.families import FAMILIES
from bench.report.standings import ARCHITECTURE
from bench.report.table import Cell, Column, Table


@dataclass(frozen=True)
class Square:
    text: str
    detail: str = ""
    remark: str = ""
    tone: str = ""
    """`best`, `behind` or `gap`: how the page colours it."""
    depth: float = 0.0
    """Of that colour, from 0 to 1."""


@dataclass(frozen=True)
class Line:
    name: str
    params: Params
    squares: list[Square]
    remark: str = ""

    @property
    def group(self) -> str:
        extractor, family = self.params.extractor, self.params.family
        return extractor.backbone if extractor else f"{family}, {FAMILIES[family].label}"

    @property
    def variant(self) -> str:
        """Its name under that of its group."""
        return self.name.removeprefix(f"{self.group} ")


@dataclass(frozen=True)
class Matrix:
    title: str
    columns: list[Cell]
    lines: list[Line]
    """Best first."""
    caption: str

    @property
    def groups(self) -> dict[str, list[Line]]:
        """Each stands where its best does."""
        groups: dict[str, list[Line]] = {}
        for line in self.lines:
            groups.setdefault(line.group, []).append(line)
        return groups

    def tables(self, most_columns: int) -> list[Table]:
        """For a terminal, which has room for only so many datasets side by side."""
        parts = list(batched(range(len(self.columns)), most_columns, strict=False))
        return [Table(self.title, self._rows(part), self.caption * (part is parts[-1])) for part in parts]

    def _rows(self, part: Iterable[int]) -> list[dict[Column, Cell]]:
        return [
            {ARCHITECTURE: Cell(line.name, line.remark)}
            | {Column(self.columns[at].text): Cell(line.squares[at].text, line.squares[at].detail) for at in part}
            for lines in self.groups.values()
            for line in lines
        ]
