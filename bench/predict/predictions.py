"""The answers for many inputs: whole images, or the tiles of large photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bench.data.inputs import Input
from bench.data.preprocess import UnreadableImage
from bench.data.samples import class_key
from bench.predict.model import Model
from bench.store.model_folder import ModelDescription
from bench.system.progress import Progress
from bench.system.spreadsheet import write_csv

FIRST_COLUMNS = ("path", "label", "confidence")
UNKNOWN = -1

Skip = Callable[[str, UnreadableImage], None]
"""Told the name of each input that cannot be read, and why."""


@dataclass(frozen=True)
class Predictions:
    classes: list[str]
    inputs: list[Input]
    """The readable ones. For tiles, the photo of each."""
    probabilities: np.ndarray
    chosen: np.ndarray

    @property
    def confidences(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.chosen)), self.chosen]

    def rows(self) -> Iterator[list[object]]:
        for item, chosen, row in zip(self.inputs, self.chosen, self.probabilities, strict=True):
            # numpy prints the shortest digits that read back as the same float32.
            yield [item.name, self.classes[chosen], row[chosen], *row]


def classify(
    model: Model, inputs: Sequence[Input], threshold: float | None, progress: Progress, skip: Skip
) -> Predictions:
    readable: list[Input] = []
    probabilities = np.empty((len(inputs), len(model.classes)), np.float32)
    for done, (item, outcome) in enumerate(zip(inputs, model.each(inputs, Input.source), strict=True), 1):
        if isinstance(outcome, UnreadableImage):
            skip(item.name, outcome)
        else:
            probabilities[len(readable)] = outcome
            readable.append(item)
        progress("Classifying", done, len(inputs))
    probabilities = probabilities[: len(readable)]
    return Predictions(model.classes, readable, probabilities, model.choose(probabilities, threshold))


def true_classes(predictions: Predictions) -> np.ndarray:
    """The class that each input's label or folder names, or `UNKNOWN`."""
    index = {class_key(name): position for position, name in enumerate(predictions.classes)}
    exact = {name: position for position, name in enumerate(predictions.classes)}

    @cache
    def named_by(hints: tuple[str, ...]) -> int:
        return next((exact.get(hint, index[class_key(hint)]) for hint in hints if class_key(hint) in index), UNKNOWN)

    return np.array([named_by(item.label_hints) for item in predictions.inputs], int)


def write_predictions(path: Path, description: ModelDescription, predictions: Predictions) -> None:
    truths = true_classes(predictions)
    if (truths == UNKNOWN).all():
        write_rows(path, description, [], predictions.rows())
        return
    rows = (
        [*row, None, None] if truth == UNKNOWN else [*row, predictions.classes[truth], truth == chosen]
        for row, truth, chosen in zip(predictions.rows(), truths, predictions.chosen, strict=True)
    )
    write_rows(path, description, ["true_label", "correct"], rows)


def write_rows(path: Path, description: ModelDescription, added: list[str], rows: Iterable[list[object]]) -> None:
    """`rows` are those of `Predictions.rows`, with the `added` columns after them."""
    note = {"model_trained_on": "generated images"} if description.generated_data else {}
    header = [
        *FIRST_COLUMNS,
        *_probability_columns(description.classes, {*FIRST_COLUMNS, *added, *note}),
        *added,
        *note,
    ]
    write_csv(path, header, ([*row, *note.values()] for row in rows))


def _probability_columns(classes: list[str], others: set[str]) -> list[str]:
    """Each class's name, unless that is another column's."""
    columns = []
    for name in classes:
        column = name
        while name in others and (column in others or column in classes):
            column = f"probability_{column}"
        columns.append(column)
    return columns
