"""Seeded simulations of finals in which the truth is known."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics

from bench.stats.intervals import Judge
from bench.stats.metrics import wilson

STUDIES = 400
# The lowest coverage that chance explains in 400 studies, if the true one is 95%.
AT_LEAST = 0.95 - 2.5 * (0.95 * 0.05 / STUDIES) ** 0.5


def simulate(random, accuracies, images, seed_spreads, metric="accuracy", rare=0.5, copies=1, folds=3, repeats=1):
    """Each image has a difficulty that all networks share, and each run a skill that its seed gives it."""
    groups = np.arange(images) // copies
    labels = (np.arange(images) // copies < rare * images / copies).astype(np.int64)
    fold_of = np.stack([random.permutation(groups.max() + 1)[groups] % folds for _ in range(repeats)])
    difficulty, predictions = random.normal(size=images)[groups], []
    for accuracy, seed_spread in zip(accuracies, np.broadcast_to(seed_spreads, len(accuracies)), strict=True):
        skill = random.normal(0, seed_spread, (repeats, folds))[np.arange(repeats)[:, None], fold_of]
        margin = 0.8 * difficulty + 0.6 * random.normal(size=(repeats, images))[:, groups] + skill
        right = margin < norm.ppf(accuracy) * (1 + seed_spread**2) ** 0.5
        predictions.append(np.where(right, labels, 1 - labels))
    return Judge(labels, groups, 2, metric, 1, fold_of), predictions


def truth(metric, accuracy, rare):
    positive, negative = (2 * s * accuracy / (2 * s * accuracy + 1 - accuracy) for s in (rare, 1 - rare))
    return {"f1": (positive + negative) / 2, "positive_f1": positive}.get(metric, accuracy)


@pytest.mark.parametrize(
    ("accuracy", "settings"),
    [
        (0.9, {"images": 200, "seed_spreads": 0}),
        (0.995, {"images": 200, "seed_spreads": 0.1}),
        (0.8, {"images": 2000, "seed_spreads": 0.3}),
        (0.8, {"images": 1000, "seed_spreads": 0.2, "folds": 5, "repeats": 3}),
        (0.9, {"images": 600, "seed_spreads": 0, "copies": 6}),
        (0.9, {"images": 600, "seed_spreads": 0.1, "rare": 0.05, "metric": "balanced_accuracy"}),
        (0.9, {"images": 600, "seed_spreads": 0.1, "rare": 0.05, "metric": "f1"}),
        (0.9, {"images": 600, "seed_spreads": 0.1, "rare": 0.2, "metric": "positive_f1"}),
    ],
)
def test_scores_and_differences_cover_the_truth(accuracy, settings):
    random, scores, differences = np.random.default_rng(0), [], []
    first, second = (truth(settings.get("metric"), a, settings.get("rare", 0.5)) for a in (accuracy, accuracy - 0.03))
    for _ in range(STUDIES):
        judge, predictions = simulate(random, [accuracy, accuracy - 0.03], **settings)
        score, gap = judge.score(predictions[0]), judge.difference(*predictions)
        scores.append(score.low <= first <= score.high)
        differences.append(gap.low <= first - second <= gap.high)
    print(f"coverage of scores {np.mean(scores):.3f}, of differences {np.mean(differences):.3f}")
    assert min(np.mean(scores), np.mean(differences)) >= AT_LEAST


def test_a_test_score_has_the_stated_rate_and_no_more():
    random, covered = np.random.default_rng(0), []
    for _ in range(STUDIES):
        judge, [predicted] = simulate(random, [0.85], 500, 0)
        score = Judge(judge.labels, judge.groups, 2, "f1", None).score(predicted[0])
        covered.append(score.low <= 0.85 <= score.high)
    print(f"coverage {np.mean(covered):.3f}")
    assert AT_LEAST <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("seed_spreads", [[0] * 5, [0.3] * 5, [0.2] * 2, [0.2] * 3, [0, 0, 0, 0.1, 0.2]])
def test_equal_architectures_are_not_separable(seed_spreads):
    random, false_claims = np.random.default_rng(1), []
    for _ in range(STUDIES // 2):
        judge, predictions = simulate(random, [0.9] * len(seed_spreads), 600, seed_spreads)
        pairs = list(combinations(predictions, 2))
        gaps = [judge.difference(*pair, len(pairs), predictions) for pair in pairs]
        false_claims.append(any(gap.low > 0 or gap.high < 0 for gap in gaps))
    print(f"false claims {np.mean(false_claims):.3f}")
    assert np.mean(false_claims) <= 0.05


def test_a_real_gap_is_found():
    random = np.random.default_rng(2)
    studies = [simulate(random, [0.95, 0.88, 0.88, 0.88], 1000, 0.05) for _ in range(100)]
    found = np.mean([judge.difference(*four[:2], 6, four).low > 0 for judge, four in studies])
    print(f"found {found:.2f}")
    assert found > 0.6


def test_agreement_on_a_few_images_does_not_show_equality():
    labels = np.arange(15) % 3
    judge = Judge(labels, np.arange(15), 3, "f1", None)
    assert judge.score(labels).low < 0.8 and judge.difference(labels, labels).high > 0.15


def test_the_metrics_are_scikit_learns():
    labels, predicted = np.random.default_rng(0).integers(0, 4, (2, 300))
    expected = {
        "accuracy": metrics.accuracy_score(labels, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
        "f1": metrics.f1_score(labels, predicted, average="macro"),
        "positive_f1": metrics.f1_score(labels == 2, predicted == 2),
    }
    for metric, value in expected.items():
        assert Judge(labels, np.arange(300), 4, metric, 2).score(predicted).value == pytest.approx(value)


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_wilsons_interval_is_scipys(successes):
    interval = wilson(successes, 20)
    assert (interval.low, interval.high) == pytest.approx(binomtest(successes, 20).proportion_ci(method="wilson"))
