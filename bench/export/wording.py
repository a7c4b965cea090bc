"""How figures and users' names are written on the screen, in pictures and in the model card."""

from bench.evaluation import Interval
from bench.report.notation import percent

GENERATED = "This model was trained on generated images, not on photos."


def with_interval(interval: Interval) -> str:
    return f"{percent(interval.value)} (95% interval {percent(interval.low)} to {percent(interval.high)})"
