"""The answers for many inputs: whole images, or the tiles of large photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bench.data.inputs import Input
from bench.data.preprocess import UnreadableImage
from bench.data.samples import class_key
from bench.predict.runtime import Answers
from bench.stats.calibration import decide
from bench.stats.review import LEAST_MARGIN, margins
from bench.store.model_folder import ModelDescription
from bench.system.spreadsheet import write_csv

FIRST_COLUMNS = ("path", "label", "confidence")
UNKNOWN = -1

Rows = tuple[list[str], Iterable[list[object]]]
"""A header, and rows under it."""
Skip = Callable[[str, UnreadableImage], None]
"""Told the name of each input that cannot be read, and why."""


@dataclass(frozen=True)
class Predictions:
    classes: list[str]
    inputs: list[Input]
    """The readable ones. For tiles, the photo of each."""
    probabilities: np.ndarray
    chosen: np.ndarray
    nearness: np.ndarray
    """To the decision: the margin for review over each answer's own, so above 1 it is too near."""
    strangeness: np.ndarray | None
    """Above 1 an image is unfamiliar. None for a model of format version 1."""

    @property
    def unfamiliar(self) -> np.ndarray | None:
        return None if self.strangeness is None else self.strangeness > 1

    @property
    def doubt(self) -> np.ndarray:
        return self.nearness if self.strangeness is None else np.maximum(self.nearness, self.strangeness)

    @property
    def review(self) -> np.ndarray:
        return self.doubt > 1

    @property
    def confidences(self) -> np.ndarray:
        return self.probabilities[np.arange(len(self.chosen)), self.chosen]

    def rows(self) -> Iterator[list[object]]:
        for item, chosen, row in zip(self.inputs, self.chosen, self.probabilities, strict=True):
            # numpy prints the shortest digits that read back as the same float32.
            yield [item.name, self.classes[chosen], row[chosen], *row]


def judged(
    description: ModelDescription, inputs: list[Input], answers: Answers, threshold: float | None
) -> Predictions:
    (probabilities, distances), screening = answers, description.screening
    rule = description.positive_index, description.threshold if threshold is None else threshold
    nearness = (screening.margin if screening else LEAST_MARGIN) / np.maximum(margins(probabilities, *rule), 1e-12)
    strangeness = distances / screening.unfamiliar_above if screening and distances is not None else None
    chosen = decide(probabilities, *rule)
    return Predictions(list(description.classes), inputs, probabilities, chosen, nearness, strangeness)


def true_classes(predictions: Predictions) -> np.ndarray:
    """The class that each input's label or folder names, or `UNKNOWN`."""
    index = {class_key(name): position for position, name in enumerate(predictions.classes)}
    exact = {name: position for position, name in enumerate(predictions.classes)}

    @cache
    def named_by(hints: tuple[str, ...]) -> int:
        return next((exact.get(hint, index[class_key(hint)]) for hint in hints if class_key(hint) in index), UNKNOWN)

    return np.array([named_by(item.label_hints) for item in predictions.inputs], int)


def write_predictions(path: Path, description: ModelDescription, predictions: Predictions) -> None:
    write_csv(path, *prediction_rows(description, predictions))


def prediction_rows(description: ModelDescription, predictions: Predictions) -> Rows:
    truths, count = true_classes(predictions), len(predictions.chosen)
    added: dict[str, Sequence[object]] = {}
    if (truths != UNKNOWN).any():
        pairs = list(zip(truths.tolist(), predictions.chosen.tolist(), strict=True))
        added["true_label"] = [None if truth == UNKNOWN else predictions.classes[truth] for truth, _ in pairs]
        added["correct"] = [None if truth == UNKNOWN else truth == chosen for truth, chosen in pairs]
    added["unfamiliar"] = [None] * count if predictions.unfamiliar is None else predictions.unfamiliar.tolist()
    added["review"] = predictions.review.tolist()
    rows = ([*row, *more] for row, *more in zip(predictions.rows(), *added.values(), strict=True))
    return with_header(description, list(added), rows)


def with_header(description: ModelDescription, added: list[str], rows: Iterable[list[object]]) -> Rows:
    """`rows` are those of `Predictions.rows`, with the `added` columns after them."""
    note = {"model_trained_on": "generated images"} if description.generated_data else {}
    header = [
        *FIRST_COLUMNS,
        *_probability_columns(description.classes, {*FIRST_COLUMNS, *added, *note}),
        *added,
        *note,
    ]
    return header, ([*row, *note.values()] for row in rows)


def _probability_columns(classes: list[str], others: set[str]) -> list[str]:
    """Each class's name, unless that is another column's."""
    columns = []
    for name in classes:
        column = name
        while name in others and (column in others or column in classes):
            column = f"probability_{column}"
        columns.append(column)
    return columns
