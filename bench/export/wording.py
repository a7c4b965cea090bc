"""How figures and users' names are written on the screen, in pictures and in the model card."""

from collections.abc import Iterator

from bench.evaluation import Interval
from bench.export.bundle import ModelDescription
from bench.report.catches import catches_in_full
from bench.report.notation import percent

GENERATED = "This model was trained on generated images, not on photos."


def with_interval(interval: Interval) -> str:
    return f"{percent(interval.value)} (95% interval {percent(interval.low)} to {percent(interval.high)})"


def test_sentences(description: ModelDescription) -> Iterator[str]:
    """How good these weights are, for the terminal and the card alike."""
    test, point = description.test, description.operating_point
    if test is None:
        yield "This model was not scored on a test set."
        return
    if test.beats_guessing is False:
        yield "This model is not shown to beat guessing."
    if point and point.test:
        yield f"On the test set it {catches_in_full(point.test, description.positive)}."
    if description.test_ignores_threshold:
        yield (
            "Release 0.1.0 set this model's threshold on other weights, and scored it without the threshold, so "
            "`predict` may score far lower: run the study's command again to mend both."
        )
    sample = f", weighted to all {test.sampled_from:,}" if test.sampled_from else ""
    rule = " at its threshold" if point else " by the likeliest class" * description.test_ignores_threshold
    yield f"Test accuracy {with_interval(test.accuracy)} on {test.images:,} images{sample}{rule}."
