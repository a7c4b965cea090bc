"""What a user should know about their data before trusting a score."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import BaseModel

from bench.data.sides import SIDE_NAMES, TRAIN
from bench.data.split import latest_in_group

MOST_EXAMPLES = 20
EXAMPLES_A_LINE = 2
CLASSES_A_LINE = 10
SMALL_CLASS = 10
IMBALANCE = 3


class Finding(BaseModel):
    count: int = 0
    examples: list[str] = []
    """The first few; `count` is the true number."""

    @classmethod
    def of(cls, items: Sequence[str]) -> "Finding":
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

    def lines(self, examples: int = EXAMPLES_A_LINE) -> list[str]:
        """Plain sentences. They hold the user's file names, so they are not markup."""
        lines = [*[f"Read as {self.layout}."] * bool(self.layout), *self._balance(), self._sizes()]
        if self.brightness:
            lines.append(
                "Float and 16-bit images are scaled from {:g} (black) to {:g} (white).".format(*self.brightness)
            )
        if self.given_counts:
            sides = ", ".join(f"{count:,} {side}" for side, count in self.given_counts.items())
            lines.append(f"The data's own split is kept: {sides}.")
        if self.user_groups:
            lines.append(f"Named groups, each kept on one side: {self.user_groups:,}.")
        for title, finding in self.findings().items():
            shown = finding.examples[:examples]
            more = f"; and {finding.count - len(shown):,} more" if finding.count > len(shown) else ""
            lines.append(f"{title}: {finding.count:,}" + (f" ({'; '.join(shown)}{more})." if shown else "."))
        if self.look_alikes:
            lines.append(
                f"{self.look_alikes:,} images are much alike, as under a fixed camera, and are not taken for copies. "
                "If some show the same object, name those with --group-by."
            )
        copies = self.exact_copies, self.near_copies, self.turned_copies, self.exported_copies
        if self.largest_group > 1:
            lines.append(f"The largest group that is kept on one side has {self.largest_group:,} images.")
        if not (self.unreadable.count or self.look_alikes or any(finding.count for finding in copies)):
            lines.append("No unreadable files and no copies were found.")
        return lines

    def findings(self) -> dict[str, Finding]:
        """Those that are not empty, by their titles."""
        titled = {
            "Unreadable files, left out": self.unreadable,
            "Not used": self.ignored,
            "Exact copies, kept on one side": self.exact_copies,
            "Near copies, kept on one side": self.near_copies,
            "Mirrored or turned copies, kept on one side": self.turned_copies,
            "Versions of one photo by their names, kept on one side": self.exported_copies,
            "Labels that differ only in case": self.spellings,
            "Sets of copies with conflicting labels": self.conflicts,
            "Leaks into the data's own validation or test set, left out": self.leaks,
        }
        return {title: finding for title, finding in titled.items() if finding.count}

    def _balance(self) -> list[str]:
        counts = self.class_counts
        if not counts:
            return []
        fewest, most = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
        detail = ", ".join(f"{name} ({count:,})" for name, count in counts.items())
        if len(counts) > CLASSES_A_LINE:
            spread = f"from {counts[fewest]:,} in {fewest} to {counts[most]:,} in {most}"
            detail = spread if counts[fewest] < counts[most] else f"{counts[most]:,} each"
        lines = [f"{sum(counts.values()):,} images in {len(counts):,} classes: {detail}."]
        if counts[most] >= IMBALANCE * counts[fewest]:
            lines.append(f"Unbalanced: {most} has {counts[most] / counts[fewest]:.0f} times the images of {fewest}.")
        if small := [name for name, count in counts.items() if count < SMALL_CLASS]:
            names = ", ".join(small[:CLASSES_A_LINE]) + (" and more" if len(small) > CLASSES_A_LINE else "")
            lines.append(f"Classes with fewer than {SMALL_CLASS} images, whose scores will say little: {names}.")
        return lines

    def _sizes(self) -> str:
        smallest, median, largest = (f"{w}×{h}" for w, h in (self.smallest_size, self.median_size, self.largest_size))
        colour = "Grey" if self.channels == 1 else "Colour"
        if smallest == median == largest:
            return f"{colour}, {median} pixels."
        return f"{colour}, from {smallest} to {largest} pixels, typically {median}."


def audit_rows(
    *,
    names: Sequence[str],
    classes: Sequence[str],
    labels: np.ndarray,
    given: np.ndarray,
    sizes: np.ndarray,
    identical: np.ndarray,
    similar: np.ndarray,
    turned: np.ndarray,
    exported: np.ndarray,
    groups: np.ndarray,
) -> Audit:
    """From `identical` on, each gives each row the first row of its set. `groups` joins them all."""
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
