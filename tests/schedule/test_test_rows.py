"""How a short time is shared out over the finalists' test scores. Here a second buys one image's features."""

from types import SimpleNamespace

import numpy as np
import pytest

from bench.families.pretrained import PretrainedParams
from bench.schedule import reserves
from bench.search.fitting import Scored
from bench.search.scoring import score_on_test
from bench.search.watcher import Watcher

SECONDS_KEPT_FOR_EACH = 10


def images_tested(monkeypatch, seconds, finalists):
    cached, test = set(), np.arange(100)
    costs = SimpleNamespace(
        budget=SimpleNamespace(uses_clock=True, deadline=0, seconds_left=seconds),
        subsets=SimpleNamespace(split=SimpleNamespace(test=test), least_test=test[:5], sample=lambda rows, n: rows[:n]),
        workers=1,
        features=SimpleNamespace(cached_count=lambda *_, exact: len(cached)),
        test_image=lambda _: 1,
    )

    def probabilities(model, rows, deadline):
        costs.budget.seconds_left -= len(set(rows) - cached)
        cached.update(rows)
        return Scored(rows, np.zeros((len(rows), 2)))

    fitting = SimpleNamespace(watcher=Watcher(), probabilities=probabilities)
    monkeypatch.setattr(reserves, "closing_seconds", lambda _, trials: SECONDS_KEPT_FOR_EACH * len(trials))
    monkeypatch.setattr(reserves, "testing_seconds", lambda *_: 0)
    head = SimpleNamespace(trial=SimpleNamespace(params=PretrainedParams(backbone="any")))
    return [len(scored.rows) for scored in score_on_test(fitting, costs, [head] * finalists)]


def test_the_winner_is_tested_on_all_that_its_rivals_paid_for(monkeypatch):
    winner, *others = images_tested(monkeypatch, seconds=60, finalists=3)
    assert others[0] < others[1] <= winner < 100


@pytest.mark.parametrize(("seconds", "images"), [(60, 49), (112, 100)])
def test_only_a_test_split_that_nearly_fits_is_taken_whole(monkeypatch, seconds, images):
    assert images_tested(monkeypatch, seconds, finalists=1) == [images]


@pytest.mark.parametrize(
    ("core_seconds", "seconds_left", "kept"), [(200, 100, 0), (1000, 400, 30), (1000, 40, 10), (9000, 4000, 40)]
)
def test_the_last_fit_leaves_a_long_study_time_for_a_larger_test(monkeypatch, core_seconds, seconds_left, kept):
    budget = SimpleNamespace(uses_clock=True, core_seconds=core_seconds, seconds_left=seconds_left)
    subsets = SimpleNamespace(split=SimpleNamespace(test=range(100)))
    costs = SimpleNamespace(budget=budget, subsets=subsets, workers=2, test_image=lambda _: 1)
    monkeypatch.setattr(reserves, "testing_seconds", lambda *_: 20)
    assert reserves.further_test_seconds(costs, SimpleNamespace(params=None)) == kept
