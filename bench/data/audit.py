"""What a user should know about their data before trusting a score."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel

from bench.data.split_names import SIDE_NAMES, TRAIN, latest_in_group

MOST_EXAMPLES = 20
Sets = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""For each row, the first of its exact, near, turned and exported copies, and of its group, which joins them all."""


class Finding(BaseModel):
    count: int = 0
    examples: list[str] = []
    """The first few; `count` is the true number."""

    @classmethod
    def of(cls, items: Sequence[str]) -> Finding:
        return cls(count=len(items), examples=list(items[:MOST_EXAMPLES]))


class Audit(BaseModel):
    layout: str = ""
    """How the data was understood."""
    class_counts: dict[str, int] = {}
    given_counts: dict[str, int] = {}
    """Images on each side of the user's own split."""
    channels: int = 3
    smallest_size: tuple[int, int] = (0, 0)
    median_size: tuple[int, int] = (0, 0)
    largest_size: tuple[int, int] = (0, 0)
    unreadable: Finding = Finding()
    ignored: Finding = Finding()
    exact_copies: Finding = Finding()
    """Images that repeat another byte for byte; the first of each set is not counted."""
    near_copies: Finding = Finding()
    turned_copies: Finding = Finding()
    exported_copies: Finding = Finding()
    """Those that Roboflow named after one source."""
    look_alikes: int = 0
    spellings: Finding = Finding()
    brightness: tuple[float, float] | None = None
    """Black and white, if the training images are float or 16-bit."""
    conflicts: Finding = Finding()
    """Sets of copies with more than one label."""
    leaks: Finding = Finding()
    """Images that share a group with an image on a later side of the user's split."""
    user_groups: int = 0
    largest_group: int = 1


def audit_rows(
    names: Sequence[str], classes: Sequence[str], labels: np.ndarray, given: np.ndarray, sizes: np.ndarray, sets: Sets
) -> Audit:
    identical, similar, turned, exported, groups = sets
    rows = np.arange(len(names))
    latest = latest_in_group(groups, given)
    holder = np.zeros(len(rows), np.int64)
    holder[groups[given == latest]] = rows[given == latest]
    disputed = {int(similar[row]): row for row in np.flatnonzero(labels != labels[similar]).tolist()}

    def pairs(found: Iterable[int], others: np.ndarray, link: str) -> Finding:
        return Finding.of(sorted(f"{names[row]} {link} {names[others[row]]}" for row in found))

    areas = sizes.prod(axis=1, dtype=np.int64)
    return Audit(
        class_counts=dict(zip(classes, np.bincount(labels).tolist(), strict=True)),
        given_counts={name: int((given == side).sum()) for side, name in SIDE_NAMES.items() if side in given},
        smallest_size=sizes[areas.argmin()].tolist(),
        median_size=np.sort(sizes, axis=0)[len(sizes) // 2].tolist(),
        largest_size=sizes[areas.argmax()].tolist(),
        exact_copies=pairs(rows[identical != rows], identical, "="),
        near_copies=pairs(rows[(identical == rows) & (similar != rows)], similar, "resembles"),
        turned_copies=pairs(rows[(similar == rows) & (turned != rows)], turned, "mirrors or turns"),
        exported_copies=pairs(rows[turned != turned[exported]], exported, "goes with"),
        conflicts=Finding.of(
            sorted(" but ".join(f"{names[row]} is {classes[labels[row]]}" for row in pair) for pair in disputed.items())
        ),
        leaks=pairs(rows[(latest > TRAIN) & (given < latest)], holder[groups], "goes with"),
        largest_group=int(np.bincount(groups).max()),
    )
