"""A confusion matrix as pages and the terminal draw it."""

from collections.abc import Sequence
from typing import NamedTuple

MOST_CLASSES = 12
"""More are folded away, and their confusion matrix has no room for numbers."""
MOST_CONFUSIONS = 10


class Confusion(NamedTuple):
    row: int
    column: int
    images: int
    share: float
    """Of the true class's images."""


class Matrix(NamedTuple):
    """Only the classes that occur, as a label or as an answer, and only the cells that are not empty."""

    classes: list[str]
    cells: dict[tuple[int, int], Confusion]

    @classmethod
    def of(cls, counts: Sequence[Sequence[int]], classes: Sequence[str]) -> Matrix:
        filled = [(row, column) for row, line in enumerate(counts) for column, images in enumerate(line) if images]
        places = {number: place for place, number in enumerate(sorted({number for cell in filled for number in cell}))}
        totals = list(map(sum, counts))
        cells = [Confusion(places[r], places[c], counts[r][c], counts[r][c] / totals[r]) for r, c in filled]
        return cls([classes[number] for number in places], {(cell.row, cell.column): cell for cell in cells})

    @property
    def is_large(self) -> bool:
        return len(self.classes) > MOST_CLASSES

    @property
    def commonest(self) -> list[Confusion]:
        wrong = (cell for cell in self.cells.values() if cell.row != cell.column)
        return sorted(wrong, key=lambda cell: -cell.images)[:MOST_CONFUSIONS]
