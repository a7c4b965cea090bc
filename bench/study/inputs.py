"""From the user's options to the data, the split and the manifest of a study."""

import difflib
import hashlib
import math
import platform
import time
import uuid
from datetime import UTC, datetime
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from bench.config.options import Options
from bench.config.params import Params, Shape
from bench.config.space import Space, Values, ends_or_choices
from bench.config.spec import AimSpec, DataSpec, Spec
from bench.data.dataset import Dataset, load_dataset
from bench.data.samples import Columns
from bench.data.split import Split, split_dataset
from bench.data.statistics import channel_statistics
from bench.families import FAMILIES
from bench.schedule.policy import POLICY
from bench.store.manifest import ONLY_TABLE, Manifest
from bench.store.summary import DataSummary, Run
from bench.system.errors import UserError, too_short
from bench.system.locations import shipped_studies
from bench.system.progress import Progress
from bench.workers.jobs import Hardware

TEST_SHARE, MOST_TEST_IMAGES = 0.2, 2000
MOST_IMAGES_FOR_STATISTICS = 5000
RARE_CLASS = 1.5
LIBRARIES = ("torch", "torchvision", "timm", "optuna", "mlflow", "numpy", "pillow")


def read_data(path: Path, data: DataSpec, spaces: list[Space], deadline: float, progress: Progress) -> Dataset:
    """Gives up at the deadline, and says how long the reading would have taken."""
    started = time.time()

    def watched(activity: str, done: int, total: int) -> None:
        if time.time() > deadline and done < total:
            needed = (time.time() - started) * total / max(done, total / 20)
            raise too_short(f"to finish one trial: reading the images takes about {needed:.0f} s", needed + 10)
        progress(activity, done, total)

    def shapes(size: tuple[int, int]) -> list[Shape]:
        shaped = [space.shaped_like(size) for space in spaces]
        firsts = [Params.of(space.snap({})) for space in shaped]
        return [*(one.shape for one in firsts if not one.extractor), *chain.from_iterable(map(shapes_of, shaped))]

    options: Any = {
        "test_path": data.test_path,
        "group_by": data.group_by,
        "columns": Columns(data.path_column, data.label_column),
    }
    return load_dataset(path, **options, shapes=shapes, progress=watched)


def shapes_of(space: Space) -> list[Shape]:
    """But for the large ones that only evidence calls for."""
    sizes = ends_or_choices(space.domains["image_size"])
    names = FAMILIES[space.family].backbones(space)
    choices: list[Values] = [{"backbone": name} for name in names] or [{}]
    usual = [size for size in sizes if not names or int(size) <= POLICY.usual_size] or sizes[:1]
    return [Params.of(space.snap(choice | {"image_size": size})).shape for size in usual for choice in choices]


def fitted_space(space: Space, dataset: Dataset) -> Space:
    shaped = space.shaped_like(dataset.native_size)
    return FAMILIES[space.family].fit_space(shaped, shaped.largest_size(dataset.native_size))


def draw_split(dataset: Dataset, data: DataSpec, seed: int, previous: dict[str, int] | None) -> Split:
    # More test images than this sharpen the score little, and are lost to training.
    test = data.test or min(TEST_SHARE, MOST_TEST_IMAGES / len(dataset.labels))
    return split_dataset(dataset, validation=data.validation, test=test, seed=seed, limit=data.limit, previous=previous)


def resolve_positive(aim: AimSpec, options: Options, dataset: Dataset, split: Split) -> AimSpec:
    """Of two classes, the clearly rarer is positive unless one is named, and else the second."""
    positive, classes = aim.positive, dataset.classes
    if positive is not None and positive not in classes:
        # A shipped study's class says nothing about other data; any other that is missing is a mistake.
        if options.positive or not options.data or options.study not in shipped_studies():
            close = difflib.get_close_matches(positive, classes, 1, cutoff=0)[0]
            raise UserError(f"The positive class '{positive}' is not in the data. The nearest is '{close}'.")
        positive = None
    if (positive := positive or rare_class(dataset, split.train)) is None:
        if aim.min_recall or aim.metric == "positive_f1":
            raise UserError(f"Name the class to catch with --positive: one of {', '.join(classes[:10])}.")
        positive = classes[1] if len(classes) == 2 else None
    return aim.changed(positive=positive)


def rare_class(dataset: Dataset, rows: np.ndarray) -> str | None:
    counts = np.bincount(dataset.labels[rows], minlength=len(dataset.classes))
    is_clear = len(counts) == 2 and counts.max() >= RARE_CLASS * counts.min()
    return dataset.classes[int(counts.argmin())] if is_clear else None


def describe_data(dataset: Dataset, split: Split, shape: Shape, generated: bool, progress: Progress) -> DataSummary:
    """`shape` is one that has been decoded already."""
    rows = split.train[:: math.ceil(len(split.train) / MOST_IMAGES_FOR_STATISTICS)]
    mean, deviation = channel_statistics(dataset.pixels(shape, rows, progress), rows)
    sides = {"train": split.train, "validation": split.validation, "test": split.test}
    return DataSummary(
        source=str(dataset.source.absolute()),
        fingerprint=dataset.fingerprint,
        generated=generated,
        classes=list(dataset.classes),
        counts={k: np.bincount(dataset.labels[r], minlength=len(dataset.classes)).tolist() for k, r in sides.items()},
        left_out=len(split.left_out),
        channels=dataset.channels,
        native_size=dataset.native_size,
        mean=mean,
        deviation=deviation,
        audit=dataset.audit,
    )


def describe_run(options: Options, program: str, hardware: Hardware, workers: int) -> Run:
    return Run(
        command=options.command(program),
        finished=now(),
        seconds=0,
        seed=options.seed,
        workers=workers,
        device=hardware.name,
        precision=hardware.precision,
        system=f"{platform.system()} {platform.machine()}",
        versions={"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES},
    )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def new_manifest(
    options: Options,
    spec: Spec,
    aim: AimSpec,
    data: DataSummary,
    spaces: dict[str, Space],
    listed: list[Params] | None,
    images: tuple[int, int],
    run: Run,
) -> Manifest:
    chosen = options.data_spec(spec)
    rows = listed and hashlib.sha256(repr(listed).encode()).hexdigest()[:8]
    return Manifest(
        id=uuid.uuid4().hex,
        name=options.study_name(spec),
        description=f"Images from {Path(data.source).name}" if options.data and not options.study else spec.description,
        data=data,
        test_path=chosen.test_path and chosen.test_path.absolute(),
        group_by=chosen.group_by,
        columns=Columns(chosen.path_column, chosen.label_column),
        settings={
            "--seed": options.seed,
            "--limit": chosen.limit,
            "the validation share": chosen.validation,
            "the test share": chosen.test,
            "--metric": aim.metric,
            "--positive": aim.positive,
            "--sampler": "grid" if options.is_grid(spec) else None,
            ONLY_TABLE: f"{len(listed)} rows ({rows})" if listed else None,
        },
        aim=aim,
        spaces={family: space.domains for family, space in spaces.items()},
        stated={family: sorted(space.stated) for family, space in spaces.items()},
        search_images=images,
        run=run,
    )
