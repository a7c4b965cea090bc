"""Parquet files with the images inside, as Hugging Face's `datasets` writes them."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow
import pyarrow.parquet

from bench.data.cache import claim_entry, make_room, writing_to_cache
from bench.data.files import READ_ERRORS, StoredFile
from bench.data.readers.delimited import (
    GROUP_COLUMNS,
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    cell_text,
    find_column,
    named_column,
    parse_side,
)
from bench.data.readers.one_label import require_no_boxes, single_labels
from bench.data.samples import UNLABELLED, Columns, Photos, Sample, class_name
from bench.data.split_names import UNASSIGNED, side_of_file, side_of_folder
from bench.system.atomic import atomic_path, write_atomically
from bench.system.errors import UserError

ROWS_A_BATCH = 64


def records(file: StoredFile) -> list[dict[str, Any]]:
    """Of one that only lists photos."""
    with _opened(file) as table:
        return [] if _image_columns(table.schema_arrow) else table.read().to_pylist()


def read_parquet(files: Sequence[StoredFile], columns: Columns) -> Photos | None:
    """None if none of them holds images."""
    photos, configurations = Photos(), set()
    for file in files:
        with _opened(file) as table:
            if _image_columns(table.schema_arrow):
                _add_rows(photos, file, table, columns)
                configurations.add(_configuration(file.name))
        if len(configurations) > 1:
            raise UserError(
                f"The Parquet files in {' and '.join(sorted(configurations))} are different sets: pass one."
            )
    return photos if configurations else None


def _configuration(name: str) -> str:
    """The folder of one variant of a dataset, above those of its splits."""
    folders = [part for part in name.split("/")[:-1] if side_of_folder(part.removeprefix("partial-")) == UNASSIGNED]
    return "/".join(folders) + "/"


@contextmanager
def _opened(file: StoredFile) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with file.open() as stored:
            yield pyarrow.parquet.ParquetFile(stored)
    except (pyarrow.ArrowException, *READ_ERRORS) as error:
        raise UserError(
            f"{file.name} is not a whole Parquet file: download it again (after `git clone`, with `git lfs pull`)."
        ) from error


def _image_columns(schema: pyarrow.Schema) -> list[str]:
    def is_bytes(kind: pyarrow.DataType) -> bool:
        if pyarrow.types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0
        return pyarrow.types.is_binary(kind) or pyarrow.types.is_large_binary(kind)

    return [field.name for field in schema if is_bytes(field.type)]


def _class_names(schema: pyarrow.Schema) -> dict[str, list[str]]:
    """For each column of the kind `ClassLabel`, or of lists of it."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    inner = {
        title: kind[0] if isinstance(kind, list) else kind.get("feature", kind) for title, kind in features.items()
    }
    return {title: kind["names"] for title, kind in inner.items() if isinstance(kind.get("names"), list)}


def _choose(file: StoredFile, option: str, wanted: str | None, titles: list[str], candidates: list[str]) -> str:
    if wanted and (column := named_column(titles, wanted)) is not None and titles[column] in candidates:
        return titles[column]
    if wanted or len(candidates) > 1:
        raise UserError(f"In {file.name}, {option} must name one of the columns {', '.join(candidates)}.")
    return candidates[0]


def _label_column(file: StoredFile, schema: pyarrow.Schema, wanted: str | None) -> str | None:
    others = [title for title in schema.names if title not in _image_columns(schema)]
    if wanted == UNLABELLED or not (wanted or others):
        return None
    if not wanted:
        if (titled := find_column(others, LABEL_COLUMNS)) is None or pyarrow.types.is_nested(
            schema.field(others[titled]).type
        ):
            require_no_boxes(file.name, others)
        others = [others[titled]] if titled is not None else [t for t in others if t in _class_names(schema)] or others
    return _choose(file, "--label-column", wanted, schema.names, others)


def _add_rows(photos: Photos, file: StoredFile, table: pyarrow.parquet.ParquetFile, columns: Columns) -> None:
    schema = table.schema_arrow
    images = _image_columns(schema)
    image = _choose(
        file,
        "--path-column",
        columns.path,
        schema.names,
        images if columns.path or "image" not in images else ["image"],
    )
    label = _label_column(file, schema, columns.label)
    names = _class_names(schema).get(label or "")

    def cells(title: str | None) -> list[Any]:
        return table.read([title])[0].to_pylist() if title else [None] * table.metadata.num_rows

    def named(value: Any) -> list[str]:
        # A test split with hidden labels has -1.
        values = [one for one in (value if isinstance(value, list) else [value]) if one is not None]
        return [names[one] for one in values if 0 <= one < len(names)] if names else list(map(cell_text, values))

    labels = single_labels(file.name, label or "", list(enumerate(map(named, cells(label)), 1)), bool(columns.label))
    split, group = (
        cells(None if (column := find_column(schema.names, titles)) is None else schema.names[column])
        for titles in (SPLIT_COLUMNS, GROUP_COLUMNS)
    )
    side = side_of_file(file.name)
    for row, stored in enumerate(_unpacked(file, table, image)):
        own = parse_side(cell_text(split[row]), stored.name, side)
        photos.add(stored, Sample(stored.name, class_name(labels[row]), own, cell_text(group[row])))
    found = f"with the images in column {image!r}" + (f" and their labels in column {label!r}" if label else "")
    photos.layout = photos.layout or f"Parquet ({file.name} and its like), {found}"


def _unpacked(file: StoredFile, table: pyarrow.parquet.ParquetFile, column: str) -> list[StoredFile]:
    """Parquet can be read only by the megabyte, so the images are laid end to end in the cache."""
    entry = claim_entry("parquet", f"{tuple(file)} {column}")
    pack, index = entry / "images", entry / "index.json"
    if not (index.exists() and pack.exists()):
        make_room(file.size)
        with writing_to_cache(), atomic_path(pack) as scratch, scratch.open("wb") as out:
            listed = list(_copy_images(table, column, out))
        with writing_to_cache():
            write_atomically(index, json.dumps(listed))
    names, sizes = zip(*json.loads(index.read_bytes()) or [("", 0)], strict=True)
    starts = np.cumsum([0, *sizes]).tolist()
    return [
        StoredFile(
            f"{file.name}:{row + 1}/{names[row]}".rstrip("/"), str(pack), sizes[row], file.stamp, offset=starts[row]
        )
        for row in range(table.metadata.num_rows)
    ]


def _copy_images(table: pyarrow.parquet.ParquetFile, column: str, out: IO[bytes]) -> Iterator[tuple[str, int]]:
    """Yields each one's own file name and its size."""
    for batch in table.iter_batches(ROWS_A_BATCH, columns=[column]):
        for value in batch[0].to_pylist():
            content, path = (value["bytes"], value.get("path")) if isinstance(value, dict) else (value, None)
            yield posixpath.basename(path or ""), out.write(content or b"")
