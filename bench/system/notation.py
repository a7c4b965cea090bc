"""How every report writes a number. `list` uses this, so it imports nothing heavy."""

from typing import Protocol


class Bounded(Protocol):
    @property
    def low(self) -> float: ...
    @property
    def high(self) -> float: ...


def points(share: float) -> str:
    return "100" if share == 1 else f"{100 * share:z.2f}".replace("-", "−")


def percent(share: float) -> str:
    return f"{points(share)}%"


def score_range(interval: Bounded) -> str:
    return f"{points(interval.low)}–{points(interval.high)}"


def difference_range(interval: Bounded) -> str:
    return f"{points(interval.low)} to {points(interval.high)}"


def rounded(value: float, digits: int = 3) -> str:
    """To significant digits, with an exponent only from a million up."""
    short = f"{value:.{digits}g}"
    return short if value >= 1e6 else f"{float(short):,.10f}".rstrip("0").rstrip(".")


def exactly(threshold: float) -> str:
    """With all of its digits, since 0.99996 and 1 decide differently."""
    return f"{threshold:.9g}"


def milliseconds(value: float) -> str:
    return f"{rounded(value, 2 if value < 10 else 3)} ms"


def abbreviated(count: int) -> str:
    for unit, suffix in ((1_000_000, "M"), (1000, "k")):
        if count >= unit:
            return f"{rounded(count / unit)}{suffix}"
    return str(count)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def one_line(text: str) -> str:
    """Spell out line breaks and escape codes, which in a name would break a table or steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "macro F1",
    "positive_f1": "F1 of the positive class",
}
