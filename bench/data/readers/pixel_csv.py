"""Tables with an image in each row: a label, and the pixels of a grey or RGB square."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bench.data.readers.delimited import (
    GROUP_COLUMNS,
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    DelimitedText,
    column_key,
    find_column,
    named_column,
    parse_side,
)
from bench.data.samples import PixelTable, Sample, class_name
from bench.data.split_names import side_of_file
from bench.system.errors import UserError

OTHER_COLUMNS = ("", "id", "index", "unnamed0", "imageid", *LABEL_COLUMNS, *SPLIT_COLUMNS, *GROUP_COLUMNS)
FEWEST_PIXELS = 4


class NotPixels(UserError):
    """The table holds something else."""


@dataclass(frozen=True)
class _Columns:
    first_line: int
    count: int
    pixels: range
    order: list[int] | None
    shape: tuple[int, int, int]
    label: int | None
    split: int | None
    group: int | None


def read_pixel_csv(text: DelimitedText, label_column: str | None) -> PixelTable:
    columns = _find_columns(text, label_column)
    blank = f' \t\r\n"{text.delimiter}'
    start = columns.first_line
    numbers = [number for number, line in enumerate(text.lines[start - 1 :], start) if line.strip(blank)]
    records = _parse(text, numbers, columns)
    others = np.concatenate([records["before"], records["after"]], axis=1)

    def cells(column: int | None) -> list[str]:
        if column is None:
            return [""] * len(numbers)
        position = column if column < columns.pixels.start else column - len(columns.pixels)
        return [cell.strip() for cell in others[:, position]]

    side = side_of_file(text.name)
    samples = [
        Sample(f"{text.name}:{line}", class_name(label), parse_side(split, f"{text.name}, line {line}", side), group)
        for line, label, split, group in zip(
            numbers, cells(columns.label), cells(columns.split), cells(columns.group), strict=True
        )
    ]
    values = records["pixels"][:, columns.order] if columns.order else records["pixels"]
    labels = "no labels" if columns.label is None else f"the labels in column {columns.label + 1}"
    pixels = f"the pixels in {columns.pixels.start + 1} to {columns.pixels.stop}"
    layout = f"rows of pixels in {text.name}, with {labels} and {pixels}"
    return PixelTable(samples, _arrange(values, columns.shape), layout)


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return cell.isascii() and "_" not in cell


def _is_data(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if _is_number(cell)]
    # pandas titles columns 0, 1, 2 and so on when it is given no names.
    counts_up = numbers[:1] in (["0"], ["1"]) and all(float(b) == float(a) + 1 for a, b in pairwise(numbers))
    is_header = counts_up and all(_is_number(cell) or column_key(cell) in OTHER_COLUMNS for cell in cells)
    return len(numbers) >= max(FEWEST_PIXELS, len(cells) / 2) and not is_header


def _square(values: int) -> tuple[int, int, int] | None:
    for channels in (1, 3):
        side = math.isqrt(max(0, values) // channels)
        if side > 1 and side * side * channels == values:
            return side, side, channels
    return None


def _find_columns(text: DelimitedText, label_column: str | None) -> _Columns:
    head = text.head()
    position = next((index for index, (_, cells) in enumerate(head) if _is_data(cells)), None)
    if position is None:
        raise NotPixels(
            f"{text.name} has neither rows of pixels (a label, then numbers from 0 to 255) "
            "nor a list of photos (columns called path and label): give it one of the two forms."
        )
    line, first = head[position]
    # Above the data there may also be titles, which fill few cells, and a row of units.
    wide = [cells for _, cells in head[:position] if sum(map(bool, cells)) >= max(FEWEST_PIXELS, len(first) / 2)]
    header = max(wide, key=lambda cells: len(set(cells)), default=[])
    if header:
        label, pixels = _titled_columns(header)
    else:
        filled = max(index for _, cells in head[position:] for index, cell in enumerate(cells) if cell) + 1
        label, pixels = None, list(range(min(filled, len(first))))
    if label_column:
        if (label := named_column(header or [""] * len(first), label_column)) is None:
            raise UserError(
                f"--label-column {label_column} is no column of {text.name}: give a title, or a number from 1."
            )
        pixels = [column for column in pixels if column != label]
    if label is None and _square(len(pixels) - 1):
        label = pixels.pop(0)
    shape = _square(len(pixels))
    if shape is None or pixels[-1] - pixels[0] + 1 != len(pixels):
        raise UserError(
            f"{text.name}, line {line}: its {len(first)} columns are not a label and the pixels of a square. "
            "Give each row a label, then side × side values (three times as many for RGB), and no other column."
        )
    count = max(len(first), pixels[-1] + 1)
    split, group = find_column(header, SPLIT_COLUMNS), find_column(header, GROUP_COLUMNS)
    if any(column is not None and column >= count for column in (label, split, group)):
        count = len(header)
    order = _order_by_title([header[column] for column in pixels] if header else [])
    return _Columns(line, count, range(pixels[0], pixels[-1] + 1), order, shape, label, split, group)


def _titled_columns(header: list[str]) -> tuple[int | None, list[int]]:
    """The label's column and the pixels'. Among numbered titles, one without a number is no pixel."""
    unknown = [index for index, title in enumerate(header) if column_key(title) not in OTHER_COLUMNS]
    pixels = [index for index in unknown if re.search(r"\d", header[index])]
    if len(pixels) < FEWEST_PIXELS:
        pixels = unknown
    label = find_column(header, LABEL_COLUMNS)
    return (unknown[0] if label is None and unknown[:1] != pixels[:1] else label), pixels


def _order_by_title(titles: list[str]) -> list[int] | None:
    """How to bring `pixel0, pixel1, pixel10, …` back into order, if they are not."""
    parts = [re.fullmatch(r"(\D*)(\d{1,9})", title) for title in titles]
    numbers = [int(part[2]) for part in parts if part]
    if len({part[1] if part else None for part in parts}) != 1 or numbers == sorted(numbers):
        return None
    return sorted(range(len(numbers)), key=numbers.__getitem__)


def _parse(text: DelimitedText, numbers: list[int], columns: _Columns) -> np.ndarray:
    lines = [text.lines[number - 1] for number in numbers]
    for kind in (np.uint8, np.float32):  # Whole numbers, the usual case, parse faster and take a quarter of the memory.
        record = [
            ("before", object, (columns.pixels.start,)),
            ("pixels", kind, (len(columns.pixels),)),
            ("after", object, (columns.count - columns.pixels.stop,)),
        ]
        try:
            records = np.loadtxt(lines, np.dtype(record), None, text.delimiter, quotechar='"', ndmin=1)
        except ValueError:
            continue
        if len(records) == len(lines) and records["pixels"].min() >= 0 and records["pixels"].max() <= 255:
            return records
    raise UserError(_first_fault(text, columns))


def _first_fault(text: DelimitedText, columns: _Columns) -> str:
    for line, cells in text.rows():
        if line < columns.first_line:
            continue
        where = f"{text.name}, line {line}"
        if len(cells) != columns.count:
            return f"{where} has {len(cells)} columns where {columns.count} are expected: mend or delete the line."
        for column in columns.pixels:
            if not (_is_number(cells[column]) and 0 <= float(cells[column]) <= 255):
                return f"{where}, column {column + 1}: {cells[column]!r} is no pixel. Write a number from 0 to 255."
    return f"{text.name} has a cell that spans lines, or a space before a quote: write each image as one plain line."


def _arrange(values: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    if values.dtype != np.uint8:
        values = np.rint(values * 255 if values.max() <= 1 else values).astype(np.uint8)
    interleaved = values.reshape(-1, *shape)
    # CIFAR and its kin store all red, then all green, then all blue. Read the wrong way, an image is far rougher.
    planar = values.reshape(-1, shape[2], *shape[:2]).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(planar if _roughness(planar) < 0.8 * _roughness(interleaved) else interleaved)


def _roughness(images: np.ndarray) -> float:
    sample = images[:100].astype(np.int16)
    return float(sum(np.abs(np.diff(sample, axis=axis)).mean() for axis in (1, 2)))
