"""Turns scanned samples into a dataset's rows: their order, classes, groups, fingerprint and audit."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.data.audit import Audit, Finding, Sets, audit_rows
from bench.data.hashing import connect
from bench.data.near_copies import find_copies
from bench.data.samples import Sample, class_key
from bench.data.scan import Scan
from bench.data.source_names import source_names
from bench.data.split_names import SIDE_NAMES, TRAIN
from bench.system.atomic import atomic_path
from bench.system.errors import UserError

MAX_CLASSES = 10_000
ARRAYS = ("positions", "labels", "digests", "groups", "given", "levels")


@dataclass(eq=False)
class Catalogue:
    classes: tuple[str, ...]
    names: list[str]
    fingerprint: str
    """Of contents, labels, given sides and the user's groups. Two datasets that share it have the same rows."""
    audit: Audit
    positions: np.ndarray
    """Where each row was among the samples."""
    labels: np.ndarray
    digests: np.ndarray
    """Of each file's bytes or each table row's pixels, as hexadecimal text."""
    groups: np.ndarray
    """Copies, near copies and the user's groups, merged."""
    given: np.ndarray
    """The side that the user put each row on, or `UNASSIGNED`."""
    levels: np.ndarray
    """Each row's `brightness.LEVELS`."""

    def save(self, path: Path) -> None:
        text = json.dumps([self.classes, self.names, self.fingerprint, self.audit.model_dump()])
        with atomic_path(path) as scratch:
            np.savez(scratch, text=np.frombuffer(text.encode(), np.uint8), **{n: getattr(self, n) for n in ARRAYS})

    @staticmethod
    def load(path: Path) -> Catalogue:
        with np.load(path) as stored:
            classes, names, fingerprint, audit = json.loads(stored["text"].tobytes())
            return Catalogue(tuple(classes), names, fingerprint, Audit(**audit), *(stored[name] for name in ARRAYS))


def find_classes(samples: Sequence[Sample]) -> tuple[str, ...]:
    """In natural order: 2 before 10."""
    trained = {sample.label for sample in samples if sample.side <= TRAIN}
    if not trained:
        raise UserError(
            "The data has no labelled training images: pass data that is more than a validation or test set."
        )
    if stray := next((sample for sample in samples if sample.label not in trained), None):
        if len(trained) == 1:
            raise UserError(
                f"The training data has only one class, {trained.pop()!r}, and {stray.label!r} is only in the "
                f"{SIDE_NAMES[stray.side]} data ({stray.name}). A classifier learns from every class: --data on the "
                f"{SIDE_NAMES[stray.side]}/ folder alone would work, with a split of its own."
            )
        raise UserError(
            f"The class {stray.label!r} is in the {SIDE_NAMES[stray.side]} data ({stray.name}) but not in the training "
            "data: spell it as it is there, add training images of it, or remove it."
        )
    if len(trained) == 1:
        raise UserError(
            f"The data has only one class, {trained.pop()!r}: a classifier needs two, each a folder of photos or a "
            "label in the table's first column."
        )
    if len(trained) > MAX_CLASSES:
        raise UserError(f"The data has {len(trained):,} classes, and the limit is {MAX_CLASSES:,}: check the labels.")
    return tuple(sorted(trained, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name.lower()), name)))


def unify_spellings(samples: list[Sample]) -> tuple[list[Sample], list[str]]:
    """`Disc` and `DISC` join the commonest spelling, and are named."""
    counts = Counter(sample.label for sample in samples if sample.side <= TRAIN)
    labels = sorted({sample.label for sample in samples}, key=lambda label: (-counts[label], label))
    usual = {class_key(label): label for label in reversed(labels)}
    changed = {label: usual[class_key(label)] for label in labels if usual[class_key(label)] != label}
    if not changed:
        return samples, []
    unified = [sample._replace(label=changed.get(sample.label, sample.label)) for sample in samples]
    return unified, [f"{label!r} is taken for {name!r}" for label, name in sorted(changed.items())]


def apply_grouping(samples: list[Sample], group_by: str | None) -> list[Sample]:
    if group_by is None:
        return samples
    if group_by == "subfolder":
        groups = [sample.subfolder for sample in samples]
        hint = "put each group's photos in a folder inside their class's folder, or give a regular expression"
    else:
        try:
            pattern = re.compile(group_by)
        except re.error as error:
            raise UserError(
                f"--group-by {group_by} is no regular expression ({error}): mend it, or use subfolder."
            ) from error
        matches = (pattern.search(sample.name) for sample in samples)
        groups = ["/".join(match.groups("") or [match[0]]) if match else "" for match in matches]
        hint = f"give a regular expression that matches a part of names such as {samples[0].name}"
    if not any(groups):
        raise UserError(f"--group-by {group_by} puts no image in a group: {hint}.")
    return [sample._replace(group=group) for sample, group in zip(samples, groups, strict=True)]


def build_catalogue(samples: Sequence[Sample], scan: Scan, ignored: Sequence[str]) -> Catalogue:
    unreadable = [f"{samples[position].name}: {reason}" for position, reason in scan.reasons.items()]
    classes = find_classes(samples)
    _require_readable_classes(samples, scan)
    all_digests = scan.facts["digest"].astype(str)
    # By content, so that renaming files changes nothing; held-out rows last, so that they move no other row.
    keys = [(s.side, digest, s.label, s.group) for s, digest in zip(samples, all_digests.tolist(), strict=True)]
    order = sorted((position for position in range(len(samples)) if position not in scan.reasons), key=keys.__getitem__)
    rows = [samples[position] for position in order]
    number = {name: label for label, name in enumerate(classes)}
    labels = np.array([number[row.label] for row in rows], np.int64)
    given = np.array([row.side for row in rows], np.int8)
    names, positions, digests = [row.name for row in rows], np.array(order), all_digests[order]

    sets, look_alikes = group_images(
        rows, digests, scan.facts["signature"][positions], np.where(given > TRAIN, -1, labels)
    )
    audit = audit_rows(names, classes, labels, given, scan.facts["size"][positions], sets)
    audit.channels = 1 if scan.facts["grey"][positions].all() else 3
    audit.unreadable, audit.ignored = Finding.of(unreadable), Finding.of(ignored)
    audit.look_alikes = look_alikes
    audit.user_groups = len({row.group for row in rows} - {""})
    content = json.dumps([keys[position] for position in order]).encode()
    fingerprint = hashlib.sha256(content).hexdigest()[:32]
    return Catalogue(
        classes, names, fingerprint, audit, positions, labels, digests, sets[-1], given, scan.facts["levels"][positions]
    )


def group_images(
    rows: Sequence[Sample], digests: np.ndarray, signatures: np.ndarray, labels: np.ndarray
) -> tuple[Sets, int]:
    """With the count of look-alikes that were kept apart. `labels` are negative where they must not be looked at."""
    everyone = np.arange(len(rows))
    identical = _first_equal(digests)
    originals = np.flatnonzero(identical == everyone)
    copies = find_copies(signatures[originals], labels[originals])
    similar, turned = (originals[sets][np.searchsorted(originals, identical)] for sets in (copies.near, copies.turned))
    exported, related = (_first_of_name(names) for names in (source_names(rows), [row.group for row in rows]))
    groups = connect(len(rows), np.tile(everyone, 3), np.concatenate([turned, exported, related]))
    return (identical, similar, turned, exported, groups), copies.look_alikes


def _first_of_name(names: list[str]) -> np.ndarray:
    """An empty name joins nothing."""
    firsts: dict[str, int] = {}
    return np.array([firsts.setdefault(name, row) if name else row for row, name in enumerate(names)])


def _first_equal(values: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def _require_readable_classes(samples: Sequence[Sample], scan: Scan) -> None:
    readable = {s.label for position, s in enumerate(samples) if s.side <= TRAIN and position not in scan.reasons}
    for position, reason in scan.reasons.items():
        sample = samples[position]
        if sample.side <= TRAIN and sample.label not in readable:
            raise UserError(
                f"The class {sample.label!r} has no readable training image ({sample.name}: {reason}): "
                "replace its files, or remove the class."
            )
