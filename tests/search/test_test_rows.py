"""How a short time is shared out over the finalists' test scores. Here a second buys one image's features."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from bench.families.pretrained import PretrainedParams
from bench.schedule.evidence import Quote
from bench.schedule.planner import Planner
from bench.schedule.policy import POLICY
from bench.search.fitting import Scored
from bench.search.scoring import score_on_test
from bench.search.watcher import Watcher

QUOTE = Quote(trial=0, loss=1, training=0, last_fit=0, least_test=0, whole_test=100, files=10)


def images_tested(seconds, finalists):
    cached, test = set(), np.arange(100)
    costs = SimpleNamespace(
        budget=SimpleNamespace(uses_clock=True, deadline=0, seconds_left=seconds),
        subsets=SimpleNamespace(split=SimpleNamespace(test=test), least_test=test[:5], sample=lambda rows, n: rows[:n]),
        planner=Planner(seconds, 1, 1, policy=replace(POLICY, margin=1.25, label_check_share=0)),
        quotes=lambda trials: [QUOTE] * len(trials),
        features=SimpleNamespace(cached_count=lambda *_, exact: len(cached)),
        test_image=lambda _: 1,
    )

    def probabilities(model, rows, deadline):
        costs.budget.seconds_left -= len(set(rows) - cached)
        cached.update(rows)
        return Scored(rows, np.zeros((len(rows), 2)))

    fitting = SimpleNamespace(watcher=Watcher(), probabilities=probabilities)
    head = SimpleNamespace(trial=SimpleNamespace(params=PretrainedParams(backbone="any")))
    return [len(scored.rows) for scored in score_on_test(fitting, costs, [head] * finalists)]


def test_the_winner_is_tested_on_all_that_its_rivals_paid_for():
    winner, *others = images_tested(seconds=60, finalists=3)
    assert others[0] < others[1] <= winner < 100


@pytest.mark.parametrize(("seconds", "images"), [(60, 48), (112, 100)])
def test_only_a_test_split_that_nearly_fits_is_taken_whole(seconds, images):
    assert images_tested(seconds, finalists=1) == [images]
