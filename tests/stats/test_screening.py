import numpy as np
import pytest

from bench.stats.familiarity import PROMISED_SHARE, fit_familiarity
from bench.stats.review import LEAST_MARGIN, margin_to_review, margins


@pytest.mark.parametrize(("images", "copies"), [(600, 1), (150, 4)])
def test_the_limit_holds_on_new_images_with_more_traits_than_images(images, copies):
    random = np.random.default_rng(0)
    mixing = random.normal(size=(10, 700))

    def draw(count, mixing=mixing):
        return (random.normal(size=(count, 10)) @ mixing + random.normal(size=(count, 700))).astype(np.float32)

    fitted = fit_familiarity(draw(images).repeat(copies, axis=0), np.arange(images).repeat(copies))
    assert np.mean(fitted.distances(draw(4000)) > 1) < PROMISED_SHARE
    assert np.mean(fitted.distances(draw(200, random.normal(size=(10, 700)))) > 1) > 0.95


def test_under_a_threshold_the_margin_is_measured_from_it():
    probabilities = np.array([[0.9, 0.1], [0.5, 0.5]])
    assert margins(probabilities, None, None) == pytest.approx([np.log(9), 0])
    assert margins(probabilities, 1, 0.1) == pytest.approx([0, np.log(9)], abs=1e-9)


def test_the_margin_catches_most_errors_unless_that_takes_too_many_images():
    first = 1 / (1 + np.exp(-np.linspace(0.01, 20, 1000)))
    probabilities, ranks = np.column_stack([first, 1 - first]), np.arange(1000)
    assert margin_to_review(probabilities, ranks < 0) == LEAST_MARGIN
    assert margin_to_review(probabilities, ranks < 100) == pytest.approx(0.8 * 2, abs=0.05)
    assert margin_to_review(probabilities, ranks < 900) == pytest.approx(0.15 * 20, abs=0.05)
