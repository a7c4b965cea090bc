"""Labelled images from any supported layout, read once and remembered."""

import hashlib
import io
import marshal
import math
import shutil
import statistics
import zipfile
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL
from filelock import FileLock

from bench.config.params import Shape
from bench.data.audit import Finding
from bench.data.brightness import brightness_range
from bench.data.cache import cache_cap, claim_entry, make_room, writing_to_cache
from bench.data.catalogue import Catalogue, apply_grouping, build_catalogue, find_classes, unify_spellings
from bench.data.files import StoredFile
from bench.data.inputs import StoredImage
from bench.data.pixels import PixelStore
from bench.data.preprocess import UnreadableImage, opened, upright_size
from bench.data.readers.layouts import TableFiles, read_layout
from bench.data.samples import INFERRED, Columns, Photos, PixelTable, Sample
from bench.data.scan import LARGE_PIXELS, scan_photos, scan_table
from bench.data.split_names import TEST, TRAIN, UNASSIGNED
from bench.system.array_file import ArrayFile
from bench.system.atomic import atomic_path
from bench.system.errors import UserError
from bench.system.progress import Progress, no_progress

CACHE_VERSION = f"2, Pillow {PIL.__version__}"
"""Raise it when reading, preprocessing or grouping gives other results."""
CATALOGUE_FILE = "catalogue.npz"
MOST_BYTES_KEPT_OF_SMALL_PHOTOS = 10**9
"""Of more than this, a study seldom trains on all, and those that it needs are quickly decoded again."""

ShapesFor = Callable[[tuple[int, int]], Sequence[Shape]]
"""From the width and height of a typical photo."""


@dataclass(eq=False, repr=False)
class Dataset(Catalogue):
    source: Path
    store: PixelStore

    def __repr__(self) -> str:
        return f"<Dataset {self.source}: {len(self.labels)} images, {len(self.classes)} classes>"

    @property
    def channels(self) -> int:
        """1 if every image is grey, else 3."""
        return self.audit.channels

    @property
    def native_size(self) -> tuple[int, int]:
        """The median width and height."""
        return self.audit.median_size

    @property
    def brightness(self) -> tuple[float, float] | None:
        return self.audit.brightness

    def scale_by(self, brightness: tuple[float, float] | None) -> None:
        """A study chooses the range from its own training images, once it has drawn them."""
        self.audit.brightness = brightness
        self.store.scale_by(brightness)

    def pixels(self, shape: Shape, rows: np.ndarray | None = None, progress: Progress = no_progress) -> ArrayFile:
        """A uint8 array of all rows × height × width × channels, in which at least `rows` are filled."""
        return self.store.fill(shape, np.arange(len(self.labels)) if rows is None else rows, progress)

    def decode_seconds(self, shape: Shape, rows: np.ndarray) -> float:
        """An estimate of the wall time that `pixels` would still take."""
        return self.store.seconds_to_fill(shape, rows)

    def thumbnails(self, rows: np.ndarray | Sequence[int], shape: Shape) -> np.ndarray:
        """A few images, decoded now and not kept."""
        return self.store.decode(shape, np.asarray(rows, np.int64))


def load_dataset(
    path: Path,
    *,
    test_path: Path | None = None,
    group_by: str | None = None,
    columns: Columns = INFERRED,
    shapes: ShapesFor | None = None,
    only: Collection[str] = (),
    progress: Progress = no_progress,
) -> Dataset:
    """`shapes` will be asked for later: the pass that checks the images keeps the first, and those it gets cheaply.

    With `test_path`, that is the test set, and a test set inside `path` is not used. Given `only`, photos with
    other digests count as unreadable.
    """
    layout = read_layout(path, columns)
    if isinstance(layout, Photos):
        tests = read_layout(test_path, columns, {sample.label for sample in layout.samples}) if test_path else None
        if not isinstance(tests, TableFiles):
            return _load_photos(path, layout, tests, group_by, shapes, only, progress)
    else:
        tests = read_layout(test_path, columns) if test_path else None
        if not isinstance(tests, Photos):
            return _load_tables(path, layout, tests, group_by, progress)
    raise UserError(
        f"One of {path} and {test_path} holds photos and the other a table of pixels: use one kind for both."
    )


class _Chosen(NamedTuple):
    positions: list[int]
    samples: list[Sample]
    ignored: list[str]
    spellings: list[str]


def _choose(samples: list[Sample], tests: list[Sample] | None, group_by: str | None) -> _Chosen:
    """From the samples followed by the separate test samples."""
    sides = {sample.side for sample in samples if sample.label}
    if len(sides) == 1 and UNASSIGNED not in sides:  # One side is no split: `test.csv` alone is just data.
        samples = [sample._replace(side=UNASSIGNED) for sample in samples]
    chosen, ignored = {}, []
    has_test_side = any(sample.side == TEST for sample in tests or [])
    for position, sample in enumerate([*samples, *(tests or [])]):
        separate = position >= len(samples)
        if not sample.label:
            ignored.append(f"{sample.name} (no label)")
        elif not separate and tests is not None and sample.side == TEST:
            ignored.append(f"{sample.name} (--test-data is the test set)")
        elif separate and has_test_side and sample.side not in (TEST, UNASSIGNED):
            ignored.append(f"{sample.name} (not in the test part of --test-data)")
        else:
            chosen[position] = sample._replace(side=TEST) if separate else sample
    if not chosen or (tests is not None and max(chosen) < len(samples)):
        name = (tests if chosen and tests else samples)[0].name
        raise UserError(f"{name} and the images with it have no labels: add a column of labels, or IDX's file of them.")
    unified, spellings = unify_spellings(list(chosen.values()))
    find_classes(unified)  # Refuse before the slow part.
    return _Chosen(list(chosen), apply_grouping(unified, group_by), ignored, spellings)


def _entry(*inputs: Any) -> Path:
    # Version 2 of marshal gives equal bytes for equal values, several times faster than `repr`.
    return claim_entry("scan", hashlib.sha256(marshal.dumps((CACHE_VERSION, inputs), 2)).hexdigest())


def _remembered(entry: Path) -> Catalogue | None:
    try:
        return Catalogue.load(entry / CATALOGUE_FILE)
    except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        return None


def _dataset(source: Path, entry: Path, catalogue: Catalogue, images: Sequence[StoredImage]) -> Dataset:
    by_row = [images[position] for position in catalogue.positions.tolist()]
    # Keyed by content alone, so that a corrected label or another grouping decodes nothing again.
    key = f"pixels {CACHE_VERSION} {hashlib.sha256(catalogue.digests.data).hexdigest()}"
    store = PixelStore(key, by_row, catalogue.digests, catalogue.audit.channels, entry / CATALOGUE_FILE)
    dataset = Dataset(**vars(catalogue), source=source, store=store)
    dataset.scale_by(brightness_range(catalogue.levels[catalogue.given <= TRAIN]))
    return dataset


def _load_photos(
    path: Path,
    photos: Photos,
    tests: Photos | None,
    group_by: str | None,
    shapes: ShapesFor | None,
    only: Collection[str],
    progress: Progress,
) -> Dataset:
    extra = tests or Photos()
    test_samples = [sample._replace(name=f"test-data/{sample.name}") for sample in extra.samples] if tests else None
    positions, samples, ignored, spellings = _choose(photos.samples, test_samples, group_by)
    ignored = photos.ignored + extra.ignored + ignored
    layout = photos.layout + (f"; the test data as {tests.layout}" if tests else "")
    everything = photos.files + extra.files
    files = [everything[position] for position in positions]
    entry = _entry(list(map(tuple, samples)), list(map(tuple, files)), ignored, layout, spellings, sorted(only))
    with writing_to_cache(), FileLock(entry / "lock"):
        if catalogue := _remembered(entry):
            return _dataset(path, entry, catalogue, files)
        spool_folder = entry / "spool"
        spool_folder.mkdir(exist_ok=True)
        try:
            scan = scan_photos(files, [] if only else _shapes_to_keep(files, shapes, entry), spool_folder, progress)
            for position, digest in enumerate(scan.facts["digest"].astype(str).tolist() if only else []):
                if digest not in only:
                    scan.reasons.setdefault(position, "it was unreadable when the study began")
            catalogue = build_catalogue(samples, scan, ignored)
            catalogue.audit.layout, catalogue.audit.spellings = layout, Finding.of(spellings)
            dataset = _dataset(path, entry, catalogue, files)
            row_of_position = np.full(len(files), -1)
            row_of_position[catalogue.positions] = np.arange(len(catalogue.positions))
            dataset.store.adopt(scan.spools, row_of_position)
            catalogue.save(entry / CATALOGUE_FILE)
        finally:
            shutil.rmtree(spool_folder, ignore_errors=True)
    return dataset


def _shapes_to_keep(files: Sequence[StoredFile], shapes: ShapesFor | None, entry: Path) -> list[Shape]:
    """None above the photos' own, and no more than half of the cache or of the free disk."""
    native = []
    for file in files[:: max(1, len(files) // 9)] if shapes else []:
        with suppress(UnreadableImage), opened(io.BytesIO(file.read_image())) as image:
            native.append(upright_size(image))
    if not (shapes and native):
        return []
    width, height = (statistics.median_high(lengths) for lengths in zip(*native, strict=True))
    room = min(cache_cap(), shutil.disk_usage(entry).free) // 2
    if all(width * height < LARGE_PIXELS for width, height in native):
        room = min(room, MOST_BYTES_KEPT_OF_SMALL_PHOTOS)
    kept: list[Shape] = []
    for shape in dict.fromkeys(shape.within(max(width, height)) for shape in shapes((width, height))):
        room -= 3 * math.prod(shape) * len(files)
        if room < 0:
            break
        kept.append(shape)
    if kept:
        make_room(3 * math.prod(kept[0]) * len(files))
    return kept


def _load_tables(
    path: Path, tables: TableFiles, tests: TableFiles | None, group_by: str | None, progress: Progress
) -> Dataset:
    stamps = [[tuple(file) for pair in part.pairs for file in pair if file] for part in (tables, tests) if part]
    entry = _entry(stamps, group_by, tables.label_column)
    originals = ArrayFile(entry / "images.npy")
    with writing_to_cache(), FileLock(entry / "lock"):
        if not (catalogue := _remembered(entry)) or not originals.path.exists():
            progress("Reading tables", 0, 0)
            (own, others), (separate, more) = tables.read(), tests.read() if tests else ([], [])
            test_samples = [sample for table in separate for sample in table.samples] if tests else None
            positions, samples, ignored, spellings = _choose(
                [s for table in own for s in table.samples], test_samples, group_by
            )
            images = _stack(own + separate)[positions]
            catalogue = build_catalogue(samples, scan_table(images), others + more + ignored)
            catalogue.audit.layout, catalogue.audit.spellings = own[0].layout, Finding.of(spellings)
            make_room(images.nbytes)
            with atomic_path(originals.path) as scratch:
                np.save(scratch, images)
            catalogue.save(entry / CATALOGUE_FILE)
    return _dataset(path, entry, catalogue, list(np.asarray(originals.open())))


def _stack(tables: list[PixelTable]) -> np.ndarray:
    for table in tables:
        if table.images.shape[1:] != tables[0].images.shape[1:]:
            shapes = (f"{t.samples[0].name} is {'×'.join(map(str, t.images.shape[1:]))}" for t in (tables[0], table))
            raise UserError(f"{' but '.join(shapes)}: all tables must hold images of one shape.")
    return np.concatenate([table.images for table in tables])
