"""Which of some images a model has met in its study, as they are or as copies."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.data.labelled import read_as_study
from bench.data.near_copies import find_copies
from bench.data.recognition import scan_images
from bench.data.samples import class_key
from bench.data.scan import FACTS
from bench.data.split import Split
from bench.store.manifest import Manifest, count_test_use, read_split
from bench.store.model_folder import ModelDescription
from bench.store.study_folder import StudyFolder, locked
from bench.system.errors import UserError
from bench.system.progress import Progress


@dataclass(frozen=True)
class Candidates:
    """Images that a model might be scored on."""

    digests: np.ndarray
    groups: np.ndarray
    labels: Sequence[str]
    rows: np.ndarray
    """Those in question. The others only link them to the study's images, through their groups."""
    signatures: Callable[[np.ndarray], np.ndarray]
    """Of some rows. It is called only if digests and groups leave a doubt, and may raise `TimeoutError`."""


@dataclass(frozen=True)
class Exposure:
    """Masks over the candidates."""

    trained_on: np.ndarray
    seen: np.ndarray
    """Those that it was trained on, and their copies."""
    tested_on: np.ndarray
    """The study's test images, and their copies."""
    unchecked: int
    """Training images that could not be read again, so that their near copies may have gone unnoticed."""


def seen_rows(model: ModelDescription, split: Split) -> np.ndarray:
    """The rows of its study that shaped a model. Validation images chose it, and its last fit trains on them."""
    return np.concatenate([split.train, split.validation, *[split.test] * model.trained_on_test])


def find_exposure(
    model: ModelDescription, study: StudyFolder, images: Candidates, progress: Progress, deadline: float = math.inf
) -> Exposure:
    """The study's own images are read again, until the deadline, only if some candidates are new to it."""
    split = read_split(study)
    with np.load(study.split) as stored:
        digests = stored["digests"].astype(str)
    trained = digests[seen_rows(model, split)]
    tested = np.setdiff1d(digests[split.test], trained)
    trained_on, is_test = np.isin(images.digests, trained), np.isin(images.digests, tested)
    seen, tested_on, unchecked = _with_groups(trained_on, images.groups), is_test.copy(), 0
    doubtful = images.rows[~(seen | is_test)[images.rows]]
    absent = np.setdiff1d(np.union1d(trained, tested), images.digests)
    if len(doubtful) and len(absent):
        unread = absent
        with suppress(TimeoutError):
            facts, labels = _read_again(Manifest.read(study), absent, progress, deadline)
            if len(found := facts["digest"].astype(str)):
                keys = [class_key(label) for label in [*labels, *(images.labels[row] for row in doubtful.tolist())]]
                signatures = np.concatenate([facts["signature"], images.signatures(doubtful)])
                sets = find_copies(signatures, np.unique(keys, return_inverse=True)[1]).turned
                theirs, ours = sets[: len(found)], sets[len(found) :]
                seen[doubtful] = np.isin(ours, theirs[np.isin(found, trained)])
                tested_on[doubtful] = np.isin(ours, theirs[np.isin(found, tested)])
            unread = np.setdiff1d(absent, found)
        unchecked = len(np.intersect1d(unread, trained))
    # The study itself kept its test images apart from those that it trained on.
    seen = _with_groups(seen, images.groups) & ~is_test
    return Exposure(trained_on, seen, _with_groups(tested_on, images.groups), unchecked)


def count_use(study: StudyFolder) -> int | None:
    """The uses of its test set with one more. None if the study is running, or cannot be written to."""
    with suppress(UserError, OSError), locked(study):
        return count_test_use(study)
    return None


def _with_groups(mask: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.isin(groups, groups[mask])


def _read_again(
    manifest: Manifest, digests: np.ndarray, progress: Progress, deadline: float
) -> tuple[np.ndarray, list[str]]:
    """The facts and labels of those images that are still where the study found them, whatever else has changed."""

    def watched(_activity: str, done: int, total: int) -> None:
        if time.time() > deadline and done < total:
            raise TimeoutError
        progress(f"Reading the images of {manifest.name}", done, total)

    facts, labels = [np.zeros(0, FACTS)], []
    for source in filter(None, (Path(manifest.data.source), manifest.test_path)):
        with suppress(UserError, OSError):
            watched("", 0, 1)
            data = read_as_study(source, manifest.columns, manifest.data.classes)
            scan = scan_images(data.images, watched)
            distinct, first = np.unique(scan.facts["digest"].astype(str), return_index=True)
            wanted = first[np.isin(distinct, digests)]
            facts.append(scan.facts[wanted])
            labels += [data.samples[position].label for position in wanted.tolist()]
    return np.concatenate(facts), labels
