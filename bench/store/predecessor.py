"""A study's winner against the winner of the study that it was run `--from`."""

from bench.config.spec import Metric
from bench.config.validation import Frozen
from bench.stats.scores import Interval


class Predecessor(Frozen):
    study: str
    architecture: str
    """Of the older winner."""
    metric: Metric
    images: int
    """Both were scored on these test images of the new study."""
    eligible: int
    """More than `images` if there was only time for a sample."""
    trained_on: int
    """Test images left out, since the older winner was trained on them or on their copies."""
    unknown: int
    """Test images left out, since it does not know their class."""
    unchecked: int
    """Its training images of which only exact copies could be looked for."""
    has_threshold: bool
    """One of the two decides by a threshold, or both do."""
    new_score: Interval
    old_score: Interval
    gain: Interval
    """The new score minus the old, paired."""
