"""The one pass over every image: is it readable, what is its digest, what does it look like?"""

import hashlib
import io
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from bench.config.params import Shape
from bench.data.brightness import LEVELS, brightness_range, levels_of
from bench.data.cache import writing_to_cache
from bench.data.files import StoredFile
from bench.data.near_copies import SIGNATURE, signatures
from bench.data.preprocess import (
    ImageSource,
    UnreadableImage,
    decode_upright,
    despite_metadata,
    is_deep,
    opened,
    stretched,
)
from bench.system.errors import UserError
from bench.system.processes import map_in_processes
from bench.system.progress import Progress

FACTS = np.dtype(
    [("digest", "S32"), ("size", np.int32, (2,)), ("grey", bool), ("signature", SIGNATURE), ("levels", LEVELS)]
)
"""What is learned of one image. The digest of an unreadable one is empty."""

SIGNATURE_SHAPE = Shape(64, 64)
"""Signatures always come from this size, so that groups and splits do not depend on the sizes that a study uses."""
LARGE_PIXELS = 10**6
SECONDS_A_DECODING_JOB = 0.15
MOST_IMAGES_A_JOB = 512
SECONDS_WORTH_PROCESSES = 1.0


@dataclass(frozen=True)
class Spool:
    """RGB pixels that wait on disk until the dataset's rows and channels are known."""

    path: Path
    shape: Shape
    positions: list[int]


@dataclass
class Scan:
    facts: np.ndarray
    reasons: dict[int, str]
    """Why an image is unreadable, by its position."""
    spools: list[Spool]


def scan_table(images: np.ndarray) -> Scan:
    facts = np.zeros(len(images), FACTS)
    facts["digest"] = [digest_of(image.tobytes()) for image in images]
    facts["size"] = images.shape[2], images.shape[1]
    facts["grey"] = _are_grey(images)
    facts["signature"] = signatures(images, facts["size"].min(axis=1))
    return Scan(facts, {}, [])


def scan_photos(files: Sequence[StoredFile], shapes: Sequence[Shape], spool_folder: Path, progress: Progress) -> Scan:
    """Spools `shapes[0]` of every image, and further sizes of the images that are costly to decode."""
    # Only to cut the work into jobs: a fixed cost a file, and a cost a byte.
    seconds = sum(2e-4 + 1e-8 * file.size for file in files)
    jobs = [(part.start, files[part]) for part in cut_into_jobs(len(files), seconds)]
    scan = Scan(np.zeros(len(files), FACTS), {}, [])
    results = run_jobs(partial(_scan_job, tuple(shapes), spool_folder), jobs, seconds)
    for (start, part), result in zip(jobs, results, strict=True):
        scan.facts[start : start + len(part)] = result.facts
        scan.reasons |= result.reasons
        scan.spools += result.spools
        progress("Reading images", start + len(part), len(files))
    return scan


def cut_into_jobs(count: int, seconds: float) -> list[slice]:
    step = min(MOST_IMAGES_A_JOB, math.ceil(count * SECONDS_A_DECODING_JOB / max(seconds, 1e-6)))
    return [slice(start, start + step) for start in range(0, count, step)]


def run_jobs[Job, Result](function: Callable[[Job], Result], jobs: Sequence[Job], seconds: float) -> Iterator[Result]:
    try:
        yield from map_in_processes(function, jobs) if seconds > SECONDS_WORTH_PROCESSES else map(function, jobs)
    except (BrokenExecutor, MemoryError) as error:
        raise UserError("Decoding was killed, most likely for lack of memory: free some, and run it again.") from error


def digest_of(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:32].encode()


def _are_grey(images: np.ndarray) -> list[bool]:
    def is_grey(pixels: np.ndarray) -> bool:
        return bool((pixels == pixels[..., :1]).all())

    if images.shape[-1] == 1:
        return [True] * len(images)
    return [is_grey(image[0]) and is_grey(image) for image in images]  # One line settles most colour photos.


def _scan_job(shapes: tuple[Shape, ...], spool_folder: Path, job: tuple[int, Sequence[StoredFile]]) -> Scan:
    start, files = job
    scan = Scan(np.zeros(len(files), FACTS), {}, [])
    pixels: dict[Shape, dict[int, np.ndarray]] = {}
    for index, file in enumerate(files):
        try:
            content = file.read_image()
            decoded = despite_metadata(partial(_decode, shapes, scan.facts[index]), io.BytesIO(content))
        except UnreadableImage as error:
            scan.reasons[start + index] = str(error)
            continue
        scan.facts["digest"][index] = digest_of(content)
        for shape, resized in decoded.items():
            pixels.setdefault(shape, {})[index] = resized
    for shape, by_index in pixels.items():
        indices, images = list(by_index), np.stack(list(by_index.values()))
        if shape == SIGNATURE_SHAPE:
            scan.facts["grey"][indices] = _are_grey(images)
            scan.facts["signature"][indices] = signatures(images, scan.facts["size"][indices].min(axis=1))
        # A deep image's pixels depend on the dataset's range, which is not known yet.
        is_final = scan.facts["levels"]["bits"][indices] == 0
        if shape in shapes and is_final.any():
            scan.spools.append(
                Spool(
                    spool_folder / f"{start}-{shape.height}-{shape.width}",
                    shape,
                    (start + np.array(indices)[is_final]).tolist(),
                )
            )
            with writing_to_cache():
                scan.spools[-1].path.write_bytes((images if is_final.all() else images[is_final]).data)
    return scan


def _decode(shapes: tuple[Shape, ...], facts: np.void, source: ImageSource) -> dict[Shape, np.ndarray]:
    """`load_pixels` at each shape; those that decode alike share the decoding. Fills in the size and the levels."""
    decoded: dict[tuple[int, int], Image.Image] = {}
    pixels = {}
    for shape in dict.fromkeys((SIGNATURE_SHAPE, *shapes)):
        with opened(source) as image:
            width, height = image.size
            image.draft(None, (max(shape), max(shape)))
            drafted, own_range = image.size, None
            if drafted not in decoded:
                if is_deep(image):
                    facts["levels"] = levels_of(np.asarray(image))
                    own_range = brightness_range(np.array([facts["levels"]], LEVELS))
                decoded[drafted] = decode_upright(image, own_range)
        pixels[shape] = stretched(decoded[drafted], shape, 3)
        if own_range or (width * height < LARGE_PIXELS and all(first in pixels for first in shapes[:1])):
            break
    facts["size"] = (width, height) if decoded[drafted].size == drafted else (height, width)
    return pixels
