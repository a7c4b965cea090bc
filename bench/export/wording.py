"""How figures and users' names are written on the screen, in pictures and in the model card."""

from bench.evaluation import Interval

GENERATED = "This model was trained on generated images, not on photos."


def percent(share: float) -> str:
    return f"{share:.2%}"


def with_interval(interval: Interval) -> str:
    return f"{percent(interval.value)} (95% interval {percent(interval.low)} to {percent(interval.high)})"


def printable(text: str) -> str:
    """Line breaks and terminal codes in a name are spelt out."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
