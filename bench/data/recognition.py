"""What images are recognised by, outside a study's dataset: their digests, and the signatures of their near copies."""

import hashlib
import json
import marshal
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np

from bench.data.cache import claim_entry, make_room, writing_to_cache
from bench.data.dataset import CACHE_VERSION
from bench.data.files import StoredFile
from bench.data.inputs import StoredImage
from bench.data.scan import FACTS, Scan, scan_photos, scan_table
from bench.system.atomic import atomic_path
from bench.system.progress import Progress


def scan_images(images: Sequence[StoredImage], progress: Progress) -> Scan:
    """Photos and rows of pixels, in any mix."""
    facts, reasons = [np.zeros(0, FACTS)], dict[int, str]()
    for shape, run in groupby(images, lambda image: getattr(image, "shape", None)):
        alike: list[Any] = list(run)
        scan = scan_table(np.stack(alike)) if shape else _remembered_scan(alike, progress)
        reasons |= {sum(map(len, facts)) + position: reason for position, reason in scan.reasons.items()}
        facts.append(scan.facts)
    return Scan(np.concatenate(facts), reasons, [])


def _remembered_scan(files: list[StoredFile], progress: Progress) -> Scan:
    key = hashlib.sha256(marshal.dumps((CACHE_VERSION, list(map(tuple, files))), 2)).hexdigest()
    file = claim_entry("facts", key) / "scan.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(file) as stored:
        return Scan(stored["facts"], dict(json.loads(stored["reasons"].item())), [])
    scan = scan_photos(files, [], file.parent, progress)
    make_room(scan.facts.nbytes)
    with writing_to_cache(), atomic_path(file) as scratch:
        np.savez(scratch, facts=scan.facts, reasons=json.dumps(list(scan.reasons.items())))
    return scan
