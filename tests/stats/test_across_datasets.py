"""`BENCH_SUITES=400 pytest tests/stats/test_across_datasets.py -rP` prints the coverage that docs/suites.md gives."""

import os

import numpy as np
import pytest
from scipy.stats import binomtest, rankdata

from bench.stats.across_datasets import (
    Contest,
    datasets_needed,
    mean_difference,
    mean_of_bounds,
    wins_most_datasets,
)
from bench.stats.intervals import Judge
from bench.stats.scores import Interval

SUITES = int(os.environ.get("BENCH_SUITES", 15))
FOLDS = 3
TRUTHS = {
    "equal": np.full((3, 4), 0.85),
    "graded": np.tile([0.9, 0.88, 0.85, 0.75], (3, 1)),
    "each dataset its own best": np.array([[0.95, 0.85, 0.85, 0.7], [0.7, 0.8, 0.72, 0.7], [0.9, 0.9, 0.97, 0.9]]),
}


def contest(random, accuracies, datasets, images=300, seed_noise=0.02):
    """Hard images are hard for all, and each run has luck of its own."""
    labels, folds = np.arange(images) % 2, np.arange(images) // 2 % FOLDS
    shared, answers = random.random(images), {}
    for number, accuracy in enumerate(accuracies):
        hardness = np.where(random.random(images) < 0.5, shared, random.random(images))
        is_right = hardness < (accuracy + random.uniform(-1, 1, FOLDS) * seed_noise * 3**0.5)[folds]
        answers[number] = np.where(is_right, labels, 1 - labels)[None]
    judge = Judge(labels, np.arange(images), 2, "accuracy", None, folds[None])
    return Contest(judge, answers, ["kind"] * len(accuracies), datasets)


def covers(interval, truth):
    return interval.low - 1e-9 <= truth <= interval.high + 1e-9


@pytest.mark.parametrize("setting", TRUTHS)
def test_the_intervals_of_the_pick_cover_the_truth(setting):
    truth, random, held = TRUTHS[setting], np.random.default_rng(0), []
    everyone = range(truth.shape[1])
    regrets, ranks = (truth.max(axis=1, keepdims=True) - truth).mean(axis=0), rankdata(-truth, axis=1).mean(axis=0)
    for _ in range(SUITES):
        contests = [contest(random, row, len(truth)) for row in truth]
        measured = [mean_of_bounds([one.regret(entrant) for one in contests]) for entrant in everyone]
        pick = min(everyone, key=lambda entrant: measured[entrant].value)
        behind = {at: mean_difference([one.lead(pick, at) for one in contests]) for at in everyone if at != pick}
        held.append(
            [
                all(covers(measured[at], regrets[at]) for at in everyone),
                all(covers(mean_of_bounds([one.rank(at, everyone) for one in contests]), ranks[at]) for at in everyone),
                all(covers(gap, regrets[at] - regrets[pick]) for at, gap in behind.items()),
                behind.get(3, measured[3]).low > 0,
            ]
        )
    *coverage, last_is_behind = np.mean(held, axis=0).tolist()
    print(f"{setting}: regrets, ranks and gaps {coverage}; the last is separable in {last_is_behind}")
    assert min(coverage) >= 0.93
    assert last_is_behind <= 0.07 if setting == "equal" else last_is_behind >= 0.5


def test_equals_share_a_rank_and_a_clear_loser_has_its_own():
    labels = np.arange(600) % 2
    answers = {0: labels[None], 1: labels[None], 2: np.zeros((1, 600), int)}
    judge = Judge(labels, np.arange(600), 2, "accuracy", None, np.arange(600)[None] // 2 % 3)
    one = Contest(judge, answers, ["kind"] * 3, 1)
    assert one.rank(0, [0, 1, 2]) == Interval(value=1.5, low=1, high=2)
    assert one.rank(2, [0, 1, 2]) == Interval(value=3, low=3, high=3)
    assert (one.regret(0).value, one.regret(2).value) == (0, 0.5) and one.regret(0).high > 0
    assert not one.beats(0, 1) and one.beats(1, 2)


@pytest.mark.parametrize("entrants", [2, 6, 10])
def test_the_sign_test_is_scipys_and_needs_enough_datasets(entrants):
    for wins in range(13):
        expected = binomtest(wins, 12, alternative="greater").pvalue <= 0.05 / entrants
        assert wins_most_datasets(wins, 12, entrants) == expected
    needed = datasets_needed(entrants)
    assert wins_most_datasets(needed, needed, entrants) and not wins_most_datasets(needed - 1, needed - 1, entrants)
