"""How a short time is shared out over the finalists' test scores. Here a second buys one image's features."""

from types import SimpleNamespace

import numpy as np
import pytest

from bench.params import Params
from bench.search import endgame, testing

SECONDS_KEPT_FOR_EACH = 10


def images_tested(monkeypatch, seconds, finalists):
    cached, test = set(), np.arange(100)
    bench = SimpleNamespace(
        watcher=SimpleNamespace(progress=lambda *_: None),
        budget=SimpleNamespace(uses_clock=True, deadline=0, seconds_left=seconds),
        split=SimpleNamespace(test=test),
        least_test_rows=test[:5],
        workers=1,
        sample=lambda rows, count: rows[:count],
        features=SimpleNamespace(cached_count=lambda *_, exact: len(cached)),
    )

    def score(_, model, rows, deadline):
        bench.budget.seconds_left -= len(set(rows) - cached)
        cached.update(rows)
        return testing.Scored(rows, np.zeros((len(rows), 2)))

    monkeypatch.setattr(testing, "score_rows", score)
    monkeypatch.setattr(endgame, "closing_seconds", lambda _, trials: SECONDS_KEPT_FOR_EACH * len(trials))
    monkeypatch.setattr(endgame, "testing_seconds", lambda *_: 0)
    monkeypatch.setattr(endgame, "image_test_seconds", lambda *_: 1)
    head = SimpleNamespace(trial=SimpleNamespace(params=Params(family="pretrained", backbone="any")))
    return [len(scored.rows) for scored in testing.score_on_test(bench, [head] * finalists)]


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
    bench = SimpleNamespace(budget=budget, split=SimpleNamespace(test=range(100)), workers=2)
    monkeypatch.setattr(endgame, "testing_seconds", lambda *_: 20)
    monkeypatch.setattr(endgame, "image_test_seconds", lambda *_: 1)
    assert endgame.further_test_seconds(bench, None) == kept
