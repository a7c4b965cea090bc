"""This product learns one label an image. Data with boxes or with several labels is refused, by name."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from bench.data.files import READ_ERRORS, StoredFile
from bench.data.readers.delimited import column_key
from bench.data.samples import Sample
from bench.system.errors import UserError

WAY_FROM_BOXES = (
    "give each photo one label, such as whether it has a box, in a CSV of path,label; or cut the boxes out into a "
    "folder for each class"
)
BOX_TITLES = ({"xmin", "ymin", "xmax", "ymax"}, {"x1", "y1", "x2", "y2"}, {"bbox"}, {"bboxes"}, {"boxes"}, {"objects"})
CONFLICTS_BY_MISTAKE = 0.05
"""Up to this share of the photos may be listed under two labels by a slip, which the audit then names."""
FILES_LOOKED_AT = 20
_YOLO_LINE = re.compile(rb"\s*\d+(\s+[-+.\de]+){4,}\s")
_BOX_MARKS = {".xml": (b"<bndbox", "Pascal VOC"), ".json": (b'"bbox"', "COCO")}


def single_labels(table: str, title: str, cells: Sequence[tuple[int, str | list[str]]], is_chosen: bool) -> list[str]:
    """Each line's one label, or none. A cell may be a list, or the text of one."""
    listed = [(line, _as_list(cell, table) if isinstance(cell, str) else cell) for line, cell in cells]
    joined = {} if is_chosen else _joined({labels[0] for _, labels in listed if labels}, title)
    for line, labels in listed:
        if len(several := joined.get(labels[0], labels) if len(labels) == 1 else labels) > 1:
            way = f"--label-column {title} takes each combination for a class" if len(labels) == 1 else ""
            raise _several(f"{table}, line {line} has the labels {' and '.join(map(repr, several))}", way)
    return [labels[0] if labels else "" for _, labels in listed]


def require_one_label_a_photo(samples: Sequence[Sample], table: str) -> None:
    labels: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        labels[sample.name] |= {sample.label} - {""}
    several = [name for name, own in labels.items() if len(own) > 1]
    if len(several) > max(1, CONFLICTS_BY_MISTAKE * len(labels)):
        both = " and as ".join(map(repr, sorted(labels[several[0]])))
        raise _several(f"{table} lists {len(several):,} photos under several labels, such as {several[0]} as {both}")


def require_no_boxes(table: str, titles: Sequence[str]) -> None:
    keys = set(map(column_key, titles))
    if found := next((box for box in BOX_TITLES if box <= keys), None):
        raise UserError(
            f"{table} has boxes ({', '.join(sorted(found))}), not one label an image: {WAY_FROM_BOXES}. If a column "
            "does label the whole photo, name it with --label-column."
        )


def box_annotations(files: Sequence[StoredFile]) -> tuple[StoredFile, str] | None:
    """A file of boxes among these, and the name of its format."""
    for suffix in (".txt", *_BOX_MARKS):
        for file in [file for file in files if file.size and file.name.lower().endswith(suffix)][:FILES_LOOKED_AT]:
            with suppress(*READ_ERRORS):
                if suffix == ".txt" and _YOLO_LINE.match(file.read(4096) + b"\n"):
                    return file, "YOLO"
                if suffix != ".txt" and _BOX_MARKS[suffix][0] in file.read():
                    return file, _BOX_MARKS[suffix][1]
    return None


def _several(found: str, further_way: str = "") -> UserError:
    return UserError(
        f"{found}, and a classifier learns one label an image: keep one for each photo, or name one yes-or-no column "
        f"with --label-column{'; ' * bool(further_way)}{further_way}."
    )


@lru_cache(maxsize=4096)
def _as_list(cell: str, table: str) -> list[str]:
    """Exports write `['cat']`, and Label Studio `{"choices": ["cat", "dog"]}`."""
    if cell.startswith(("[", "{")):
        if re.search(r"""["'](bbox|(rectangle|polygon|brush|keypoint|ellipse)labels)["']""", cell):
            raise UserError(f"{table} has boxes or outlines, not one label an image: {WAY_FROM_BOXES}.")
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = ast.literal_eval(cell)
            if isinstance(value := value.get("choices") if isinstance(value, dict) else value, list):
                return list(map(str, value))
    return [cell] if cell else []


def _joined(labels: set[str], title: str) -> dict[str, list[str]]:
    """The labels that are several in one text: their parts stand alone elsewhere, or combine freely."""
    parts = {label: re.split(r"\s*[|;,]\s*|\s+", label) for label in labels}
    words = {word for own in parts.values() for word in own}
    combine_freely = len(words) < len(labels) and column_key(title) in ("tags", "labels")
    return {label: own for label, own in parts.items() if len(own) > 1 and (combine_freely or set(own) <= labels)}
