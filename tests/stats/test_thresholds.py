import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

from bench.report.catches import threshold_findings
from bench.stats.scores import OperatingPoint, Threshold
from bench.stats.thresholds import count_alarms, other_thresholds, threshold_for_recall
from bench.system.notation import exactly


def threshold(positives, negatives, recall, groups=None):
    """Of log-odds."""
    confidences = expit(np.concatenate([positives, negatives])).astype(np.float32)
    is_positive = np.arange(len(confidences)) < len(positives)
    return threshold_for_recall(confidences, is_positive, recall, groups or len(positives))


@pytest.mark.parametrize(("positives", "recall", "at_most"), [(250, 0.99, 0.995), (60, 0.95, 0.96), (6, 0.95, 0.97)])
def test_the_promise_holds_on_new_images_and_is_not_much_exceeded(positives, recall, at_most):
    random = np.random.default_rng(0)
    chosen = [threshold(random.normal(size=positives), random.normal(-2, 1, 300), recall) for _ in range(1500)]
    recalls = norm.sf(logit(chosen))
    assert recall - 2 * recalls.std() / len(recalls) ** 0.5 <= recalls.mean() < at_most


def test_copies_are_no_further_evidence():
    random = np.random.default_rng(0)
    chosen = [threshold(np.repeat(random.normal(size=8), 10), random.normal(-2, 1, 300), 0.95, 8) for _ in range(1500)]
    assert norm.sf(logit(chosen)).mean() > 0.945


@pytest.mark.parametrize("recall", [0.5, 0.95, 1])
@pytest.mark.parametrize("middle", [0, 10, -20])
def test_the_threshold_lies_in_the_middle_of_a_margin_and_is_shown_whole(recall, middle):
    spread = np.linspace(0, 0.5, 40)
    chosen = threshold(middle + 4 + spread, middle - 4 - spread, recall)
    assert logit(chosen) == pytest.approx(middle, abs=0.15) and float(exactly(chosen)) == chosen


def test_without_two_positives_everything_is_flagged():
    assert threshold([3.0], [-3.0, -2.0], 0.9) == 0


def test_a_promise_made_costly_by_one_image_is_pointed_out():
    def told(lowest):
        confidences = expit(np.concatenate([[lowest], np.linspace(2, 4, 20), np.linspace(-4, 0, 139)]))
        is_positive = np.arange(160) < 21

        def at(value):
            return {
                "threshold": value,
                "out_of_fold": count_alarms(confidences, is_positive, value, np.ones(160)),
                "test": None,
            }

        others = [Threshold(**at(value)) for value in other_thresholds(confidences, is_positive)]
        chosen = at(threshold_for_recall(confidences, is_positive, 0.95, 21))
        return " ".join(
            threshold_findings(OperatingPoint(**chosen, min_recall=0.95, others=others, on_own_weights=True), "x")
        )

    assert "Few positives make this promise costly" in told(-2.5) and "catches 20 of 21, with 0 false" in told(-2.5)
    assert "costly" not in told(1.9)
