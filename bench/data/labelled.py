"""Labelled images to score a model on. Unlike a study's data, they may be of one class, or of classes unknown to it."""

from collections.abc import Collection
from pathlib import Path

from bench.data.inputs import Input, StoredImage, list_inputs
from bench.data.readers.layouts import read_layout
from bench.data.samples import Columns, Photos, Sample, class_key
from bench.system.errors import UserError


class LabelledImages:
    def __init__(self, samples: list[Sample], images: list[StoredImage], ignored: list[str]) -> None:
        """`ignored` is what was passed over, each with its reason. Samples without a label join it."""
        self.samples = [sample for sample in samples if sample.label]
        self.images = [image for sample, image in zip(samples, images, strict=True) if sample.label]
        self.ignored = ignored + [f"{sample.name} (no label)" for sample in samples if not sample.label]

    def has_any_of(self, classes: Collection[str]) -> bool:
        return not {class_key(sample.label) for sample in self.samples}.isdisjoint(map(class_key, classes))


def read_as_study(path: Path, columns: Columns, classes: Collection[str]) -> LabelledImages:
    layout = read_layout(path, columns, classes)
    if isinstance(layout, Photos):
        return LabelledImages(layout.samples, list(layout.files), layout.ignored)
    tables, others = layout.read()
    samples = [sample for table in tables for sample in table.samples]
    return LabelledImages(samples, [image for table in tables for image in table.images], others)


def read_for_scoring(path: Path, columns: Columns, classes: Collection[str]) -> LabelledImages:
    """As a study reads it; or else as `predict` does, which also takes one class's folder, a photo or a pattern."""
    try:
        reading: LabelledImages | UserError = read_as_study(path, columns, classes)
    except UserError as error:
        reading = error
    if isinstance(reading, LabelledImages) and reading.has_any_of(classes):
        return reading
    doubts: list[str] = []
    inputs, keys = list_inputs([path], columns, doubts.append), set(map(class_key, classes))
    samples = [Sample(item.name, _label(item, keys)) for item in inputs]
    by_folder = LabelledImages(samples, [item.image for item in inputs], [])
    # Folders do not stand in for a table that was not understood.
    if isinstance(reading, UserError) and (doubts or not by_folder.has_any_of(classes)) and path.exists():
        raise reading
    return by_folder if isinstance(reading, UserError) or by_folder.has_any_of(classes) else reading


def _label(item: Input, class_keys: set[str]) -> str:
    known = (hint for hint in item.label_hints if class_key(hint) in class_keys)
    return next(known, next(iter(item.label_hints), ""))
