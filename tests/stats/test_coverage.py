"""Seeded simulations with many classes, tiny classes and sampled test sets, in which the truth is known."""

import numpy as np
import pytest
from scipy.stats import norm

from bench.stats.intervals import Judge
from tests.stats.test_intervals import AT_LEAST, STUDIES

METRICS = ["accuracy", "balanced_accuracy", "f1", "positive_f1"]
LAYOUTS = {
    "99 of 1": [1] * 99,
    "50 of 2": [2] * 50,
    "20 of 5": [5] * 20,
    "3 of 5": [5] * 3,
    "3 beside 150": [3, 150],
    "a long tail": [12, 100, 40, 8, 4, 3, 2, 2, 1, 1, 1, 1],
}


def predict(random, labels, classes, accuracy, difficulty):
    """A mistake names any other class with equal chance."""
    right = 0.8 * difficulty + 0.6 * random.normal(size=len(labels)) < norm.ppf(accuracy)
    return np.where(right, labels, (labels + random.integers(1, classes, len(labels))) % classes)


def truth(metric, accuracy, sizes):
    called = accuracy * sizes + (1 - accuracy) * (sizes.sum() - sizes) / (len(sizes) - 1)
    f1 = 2 * accuracy * sizes / (sizes + called)
    return {"f1": f1.mean(), "positive_f1": f1[0]}.get(metric, accuracy)


def holds(interval, value):
    return interval.low - 1e-9 <= value <= interval.high + 1e-9


def rates(metric, sizes, in_finals, population=None, accuracies=(0.85, 0.85, 0.75)):
    """How often a score and a difference are covered, and how often two equals are called equal."""
    random, labels, found = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes), []
    folds = np.arange(len(labels))[None] % 3 if in_finals else None
    judge = Judge(labels, np.arange(len(labels)), len(sizes), metric, 0, folds, population)
    good, _, worse = (truth(metric, a, np.array(sizes) if population is None else population) for a in accuracies)
    for _ in range(STUDIES):
        difficulty = random.normal(size=len(labels))
        first, equal, third = (predict(random, labels, len(sizes), accuracy, difficulty) for accuracy in accuracies)
        gaps = judge.difference(first, third), judge.difference(first, equal)
        found.append([holds(judge.score(first), good), holds(gaps[0], good - worse), holds(gaps[1], 0)])
    print("scores {:.3f}, differences {:.3f}, equals {:.3f}".format(*np.mean(found, axis=0)))
    return np.mean(found, axis=0)


@pytest.mark.parametrize("in_finals", [False, True], ids=["test", "finals"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_intervals_cover_the_truth_with_many_and_tiny_classes(layout, metric, in_finals):
    assert rates(metric, LAYOUTS[layout], in_finals).min() >= AT_LEAST


@pytest.mark.parametrize("metric", METRICS)
def test_a_sample_that_favours_small_classes_speaks_for_the_whole_set(metric):
    assert rates(metric, [3] * 99 + [103], False, np.array([5] * 99 + [1500])).min() >= AT_LEAST


def test_a_real_gap_is_still_found_with_one_image_a_class():
    random, labels = np.random.default_rng(0), np.arange(99)
    judge, found = Judge(labels, labels, 99, "f1", None), []
    for _ in range(100):
        difficulty = random.normal(size=99)
        found.append(judge.difference(*(predict(random, labels, 99, a, difficulty) for a in (0.9, 0.7))).low > 0)
    print(f"found {np.mean(found):.2f}")
    assert np.mean(found) > 0.9


@pytest.mark.parametrize(("positives", "negatives"), [(15, 300), (31, 139), (100, 100), (500, 500)])
def test_false_alarms_at_a_recall_cover_the_truth(positives, negatives):
    random, labels, found = np.random.default_rng(0), np.repeat([1, 0], [positives, negatives]), []
    folds = np.arange(len(labels))[None] % 3
    judge = Judge(labels, np.arange(len(labels)), 2, "f1", 1, folds, min_recall=0.95)
    good, worse = (norm.cdf(apart + norm.ppf(0.05)) for apart in (3, 2.5))
    for _ in range(STUDIES):
        shared = 0.8 * random.normal(size=len(labels))
        first, equal, third = (apart * labels + shared + 0.6 * random.normal(size=len(labels)) for apart in (3, 3, 2.5))
        gaps = judge.difference(first, third), judge.difference(first, equal)
        found.append([holds(judge.score(first), good), holds(gaps[0], good - worse), holds(gaps[1], 0)])
    print("scores {:.3f}, differences {:.3f}, equals {:.3f}".format(*np.mean(found, axis=0)))
    assert np.mean(found, axis=0).min() >= AT_LEAST
