"""Roboflow names each export of a photo `NAME_jpg.rf.HASH.jpg`, however much it has cropped or turned it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from bench.data.near_copies import MOST_VERSIONS
from bench.data.samples import Sample
from bench.data.split_names import TRAIN

_EXPORTED = re.compile(r"([^/]+)\.rf\.[0-9a-z]{6,}\.\w+$", re.I)


def source_names(samples: Sequence[Sample]) -> list[str]:
    """Equal for the versions of one photo, and empty where the name tells nothing."""
    names = [match[1] if ".rf." in s.name and (match := _EXPORTED.search(s.name)) else "" for s in samples]
    if not any(names):
        return names
    # Each class, and sometimes each split, numbers its photos from 1.
    by_side = _restart_in_each_split(names, samples)
    keys = [name and f"{name}/{s.label}/{s.side if by_side else ''}" for name, s in zip(names, samples, strict=True)]
    sizes, classes = Counter(keys), Counter(sample.label for sample in samples)
    # Photos that were all uploaded as `image.jpg` are not one photo.
    return [
        key if sizes[key] <= max(MOST_VERSIONS, classes[s.label] // 4) else ""
        for key, s in zip(keys, samples, strict=True)
    ]


def _restart_in_each_split(names: list[str], samples: Sequence[Sample]) -> bool:
    """Then each smaller split has exactly names of the larger ones, once each. Versions dealt out at random do not."""
    sides: dict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
    for name, sample in zip(names, samples, strict=True):
        sides[max(sample.side, TRAIN)][name, sample.label] += 1
    # Roboflow makes its own versions of training photos only, and with two splits they would explain all.
    unrepeated = [counts for side, counts in sides.items() if side != TRAIN or len(sides) == 2]
    by_size = sorted(({name for name, _ in counts} for counts in sides.values()), key=len)
    is_nested = len(sides) > 1 and all(smaller <= larger for smaller, larger in pairwise(by_size))
    return is_nested and all(max(counts.values()) == 1 for counts in unrepeated)
