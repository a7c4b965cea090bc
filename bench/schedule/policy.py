"""Every number that decides how a study's time is spent. docs/search.md gives their rules."""

from dataclasses import dataclass

SPEED_CLASSES_MS = (1, 10, 100)
"""The best network under each is a finalist, and the report names it."""


@dataclass(frozen=True)
class Policy:
    finals_share: float = 0.2
    last_fit_share: float = 0.5
    test_share: float = 0.08
    look_share: float = 0.07
    """For the first features of the first backbone. Each further one gets half as much."""
    backbone_share: float = 0.5
    """For larger features, once a backbone contends. Like those above, it is the most, of the run's core-seconds."""
    usual_size: int = 224
    """A backbone gets larger images only while each step up lowers its loss."""

    promotion: int = 3
    """One trial in so many goes up a rung, and gets so many times the time."""
    rungs: int = 3
    briefest: float = 1.0
    """Core-seconds. Less says too little about a network."""
    size_exponent: float = 0.5
    """A rung compares networks at equal time (0), at equal steps (1), or between."""
    passes: int = 12
    """Over the search's sample, at the top rung."""
    least_images: int = 600
    contending: float = 1.5
    """With more than this many times the best loss, a trial or a family is not expected to win."""
    finalists: int = 3
    """Their folds are shortened until so many fit. Twice as many may take part."""
    stretch: int = 3
    """The last fit's most rounds, in times those that the space allows a trial."""

    label_check_share: float = 0.01
    longest_label_check: float = 20.0
    """Seconds on the clock."""
    curve_share: float = 0.07
    """The most that the last fit gives up for a learning curve, where no features can stand in."""
    experiments_share: float = 0.25
    """The most for that curve and the winner's neighbours, out of time that nothing else could use."""

    margin: float = 1.15
    """Work is planned to take this many times what is predicted."""

    @property
    def search_share(self) -> float:
        """The least that is left for trials."""
        return 1 - self.finals_share - self.last_fit_share


POLICY = Policy()
