"""What all families have in common whose networks learn from the pixels alone."""

import statistics
from dataclasses import replace
from itertools import takewhile

from bench.config.params import Params
from bench.config.space import Range, Space, Values, contains, is_searched
from bench.families.family import TrainedByLoop

HARMLESS = 0.7
"""A flip is, if a pilot keeps this share of its gain over guessing."""


class FromScratch(TrainedByLoop):
    # Heads on features are cheap and soon exhausted, so these have most of the time.
    share = 1.0

    def fit_space(self, space: Space, largest_size: int) -> Space:
        """It gains nothing from enlarged images, so larger choices become the images' own size."""
        sizes = space.domains["image_size"]
        if isinstance(sizes, Range) or len(sizes) < 2:
            return space
        fitting = tuple(dict.fromkeys(min(int(size), max(4, largest_size)) for size in sizes))
        return replace(space, domains=space.domains | {"image_size": fitting})

    def pilot(self, space: Space) -> Params:
        return Params.of(space.snap({})).changed(flips="none", patience=0, schedule="cool_down")

    def has_open_questions(self, space: Space) -> bool:
        return is_searched(space.domains.get("flips", ()))

    def settled_by(self, space: Space, kept_when_flipped: list[dict[str, float]]) -> Values:
        """The most flips that do no harm. Trials could not tell: they are brief, and flips pay off late."""
        if not (kept_when_flipped and self.has_open_questions(space)):
            return {}
        kept = {flips: statistics.mean(one[flips] for one in kept_when_flipped) for flips in kept_when_flipped[0]}
        # Turning upside down is what "both" adds, and it may be harmless where mirroring is not.
        harmless = [
            "none",
            *["vertical"] * (kept["both"] >= HARMLESS),
            *takewhile(lambda flips: kept[flips] >= HARMLESS, kept),
        ]
        allowed = [flips for flips in harmless if contains(space.domains["flips"], flips)]
        return {"flips": allowed[-1]} if allowed else {}
