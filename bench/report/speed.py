"""What a study says of speed: the best finalist under each latency, and the fastest pick."""

from collections.abc import Iterator
from itertools import groupby

from bench.schedule.policy import SPEED_CLASSES_MS
from bench.store.records import Latency
from bench.store.summary import Entry, Summary
from bench.system.notation import milliseconds, percent, points, rounded

ABOUT = 1.25
"""A latency is known to about a quarter."""


def best_under_limits(summary: Summary) -> list[str]:
    """A sentence for each finalist that is the best under some of the limits."""
    return [sentence for _, sentence in _under_limits(summary)]


def _under_limits(summary: Summary) -> Iterator[tuple[Entry | None, str]]:
    timed = [entry for entry in summary.finalists if entry.latency]

    def best_under(limit: float) -> Entry | None:
        return next((entry for entry in timed if _latency(entry) <= ABOUT * limit), None)

    for entry, group in groupby(SPEED_CLASSES_MS if timed else (), best_under):
        *lower, highest = map(str, group)
        limits = f"{', '.join(lower)} or {highest}" if lower else highest
        if entry is None:
            yield entry, f"No finalist runs in under about {highest} ms: --max-latency-ms searches for one."
        else:
            named = "the winner" if entry is summary.best else _described(entry)
            yield entry, f"Under about {limits} ms, the best finalist is {named}."


def fastest_pick(summary: Summary) -> str:
    fastest = next((entry for entry in summary.ranking if entry.trial == summary.fastest), None)
    if fastest is None or len(summary.finalists) < 2:
        return ""
    margin = rounded(100 * summary.tolerance)
    within = f"shown to be within {margin} point{'' if margin == '1' else 's'}"
    if fastest is summary.best:
        if summary.fastest_pick:
            return "The best is also the fastest finalist."
        return f"There is no faster choice at the same score: no faster finalist is {within} of the best."
    speed = f", at {milliseconds(fastest.latency.milliseconds)} an image" if fastest.latency else ""
    pick = f"The fastest finalist {within} of the best is '{fastest.architecture}' (rank {fastest.rank}){speed}."
    if not summary.fastest_lacks_last_fit:
        return pick
    return (
        f"{pick} Its stored weights are less trained: `export --pick fastest` first trains it as the winner was "
        "trained, and tests it again."
    )


def quicker_choice(summary: Summary) -> str:
    """The one sentence on a quicker finalist than the winner, if there is any worth naming."""
    if summary.fastest not in (None, summary.best.trial):
        return fastest_pick(summary)
    rivals = [sentence for entry, sentence in _under_limits(summary) if entry and entry is not summary.best]
    return rivals[-1] if rivals else ""


def megabytes(latency: Latency) -> str:
    return f"{rounded(latency.megabytes)} MB" if latency.megabytes else ""


def _latency(entry: Entry) -> float:
    return entry.latency.milliseconds if entry.latency else float("inf")


def _described(entry: Entry) -> str:
    text = f"'{entry.architecture}' (rank {entry.rank}, {milliseconds(_latency(entry))})"
    if entry.specificity:
        text += f", with {percent(1 - entry.specificity.value)} false alarms in the finals"
    elif entry.score:
        text += f", with {percent(entry.score.value)} in the finals"
    if entry.behind_best:
        text += f": {points(entry.behind_best.value)} points behind the winner"
    return text
