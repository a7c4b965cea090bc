from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from bench.families.cnn import CnnParams
from bench.schedule.planner import Planner
from bench.schedule.suite import column_seconds, equal_terms, sample_sizes, study_share

WORKERS = 2


@dataclass
class MadeUpCosts:
    """An epoch of 1,000 images takes a tenth of a second for each conv layer."""

    images: int
    workers = WORKERS
    budget = SimpleNamespace(uses_clock=True)
    planner = Planner(10_000, WORKERS, WORKERS)

    @property
    def subsets(self):
        return SimpleNamespace(search=range(self.images))

    def fitting(self, params, images):
        return params.conv_layers * params.epochs * images / 10_000

    def inputs(self, params, rows):
        return len(rows) / 10_000


def terms(seconds, layers=(1, 2, 4), epochs=300):
    samples = [MadeUpCosts(sum(sizes)) for sizes in sample_sizes((3000, 1000), classes=2)]
    return equal_terms(
        samples, {at: CnnParams(conv_layers=one, epochs=epochs) for at, one in enumerate(layers)}, seconds
    )


@pytest.mark.parametrize("seconds", [8, 30, 120, 1000])
def test_all_fit_in_the_time_and_use_most_of_it(seconds):
    planned = terms(seconds)
    assert len(planned.entrants) == 3 and 0.6 * seconds < planned.plan.seconds < seconds
    assert (
        planned.costs.fitting(planned.entrants[2].with_rounds(12), planned.costs.images * 2 // 3) <= planned.allowance
    )


def test_time_buys_images_then_longer_runs_then_folds():
    short, longer, long = terms(20), terms(100), terms(400)
    assert short.costs.images < longer.costs.images == long.costs.images == 4000
    assert (short.plan.folds, longer.plan.folds, long.plan.folds) == (3, 3, 5)
    assert short.allowance < longer.allowance < long.allowance
    assert terms(100, epochs=1).plan.repeats == 3


def test_the_dearest_is_left_out_last_of_all():
    assert list(terms(5, layers=(12, 1)).entrants) == [0, 1]
    assert list(terms(3, layers=(12, 1)).entrants) == [1]
    assert terms(0.05) is None


def test_the_shares_of_a_suite_add_up_to_its_time():
    left, studies = 600.0, []
    for waiting in (3, 2, 1):
        studies.append(left * study_share(waiting, 3))
        left -= studies[-1]
    assert studies == pytest.approx([120] * 3)
    planned, cut_off = column_seconds(left, 3)
    assert 3 * planned < left and planned < cut_off < left / 2 and column_seconds(50, 1)[1] == 50
