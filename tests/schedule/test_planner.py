import math
from dataclasses import replace

import pytest

from bench.schedule.evidence import Quote, Standing, Step, Tried
from bench.schedule.planner import Planner
from tests.schedule.simulator import Simulation

TWO_MINUTES = Planner(core_seconds=225, workers=2, solo_threads=2)
QUOTE = Quote(trial=0, loss=1, training=5, last_fit=1000, least_test=1, whole_test=1)


@pytest.mark.parametrize("losses", [{"cnn": 0.3, "heads": 0.4}, {"cnn": 0.9, "heads": 0.1}, {"cnn": 0.3}])
@pytest.mark.parametrize("workers", [1, 2, 8, 64])
@pytest.mark.parametrize("seconds", [15, 120, 8 * 3600])
def test_a_study_keeps_its_deadline_and_holds_finals(seconds, workers, losses):
    run = Simulation(seconds, workers, losses).run()
    assert run.now <= seconds
    assert len(run.finals.finalists) >= (3 if seconds >= 120 else 2)
    if run.finals.finalists[0].is_elastic:
        assert run.now > 0.9 * seconds and run.last_fit > 0.4 * seconds


@pytest.mark.parametrize("trouble", [{"slowness": 2}, {"pause": (0.1, 0.3)}, {"pause": (0.4, 0.3)}])
@pytest.mark.parametrize("workers", [1, 2, 64])
def test_a_slow_machine_or_a_pause_costs_training_but_neither_finals_nor_the_deadline(workers, trouble):
    run = Simulation(120, workers, **trouble).run()
    assert run.now <= 122 and len(run.finals.finalists) >= 3 and run.last_fit > 10


def test_a_family_that_cannot_win_gets_a_fair_entry_and_no_more():
    close, behind = (Simulation(480, 2, {"cnn": loss, "heads": 0.1}).run() for loss in (0.1, 0.9))
    assert behind.planner.has_entry(behind.standings["cnn"])
    assert behind.standings["cnn"].spent < close.standings["cnn"].spent / 3
    assert {quote.is_elastic for quote in behind.finals.finalists} == {True, False}


def test_most_trials_are_brief_and_a_continued_study_has_higher_rungs():
    run = Simulation(480, 2, {"cnn": 0.3}).run()
    rungs = [tried.rung for tried in run.standings["cnn"].tried.values()]
    assert rungs.count(0) > 2 * rungs.count(1) > 2 * rungs.count(2) > 0 and run.promotions
    assert replace(TWO_MINUTES, spent_before=225).rungs[-1] == pytest.approx(2 * TWO_MINUTES.rungs[-1])
    assert replace(TWO_MINUTES, halves=False).rungs == TWO_MINUTES.rungs[-1:]


def steps(tried, seconds=math.inf):
    return list(TWO_MINUTES.next_steps([Standing("cnn", 1, True, tried=dict(enumerate(tried)))], seconds))


def test_the_best_third_of_a_rung_goes_up_with_one_trial_an_architecture():
    assert steps([]) == [Step("cnn", 1)]
    tried = [Tried(name, 0, loss) for name, loss in zip("abbcde", (0.5, 0.1, 0.2, 0.3, math.inf, 0.6), strict=True)]
    assert steps(tried[:2]) == [Step("cnn", 0)]
    assert steps(tried) == [Step("cnn", 1, 1), Step("cnn", 1, 3), Step("cnn", 0)]


def test_near_the_end_no_newcomer_starts_and_the_best_that_waits_goes_up():
    tried = [Tried("a", 0, 0.5), Tried("b", 0, 0.2)]
    assert steps(tried, TWO_MINUTES.rungs[-1])[0] == Step("cnn", 1, 1)
    assert steps(tried, TWO_MINUTES.rungs[0]) == []


def test_finals_are_shortened_rather_than_lose_a_third_finalist():
    costly = [replace(QUOTE, trial=number, training=15) for number in range(5)]
    plan = TWO_MINUTES.finals(costly, 80)
    assert len(plan.finalists) == 3 and 1 / 3 < plan.rounds_share < 1
    assert len(TWO_MINUTES.finals([replace(quote, least_share=0.6) for quote in costly], 80).finalists) == 2


@pytest.mark.parametrize(("last_fit", "finalists"), [(20, 1), (1000, 0)])
def test_finals_of_one_are_held_only_if_the_last_fit_can_spare_the_time(last_fit, finalists):
    costly = [replace(QUOTE, trial=number, training=15, least_share=1, last_fit=last_fit) for number in range(5)]
    assert len(TWO_MINUTES.finals(costly, 45).finalists) == finalists


def test_the_search_keeps_time_for_the_last_fit_when_no_finals_fit():
    huge = [replace(QUOTE, training=1000)]
    assert TWO_MINUTES.reserve(huge) - TWO_MINUTES.reserve(huge, holds_finals=False) == pytest.approx(225 / 4)


@pytest.mark.parametrize(
    ("core_seconds", "seconds_left", "kept"), [(200, 100, 0), (1000, 400, 30), (1000, 40, 10), (9000, 4000, 40)]
)
def test_the_last_fit_leaves_a_long_study_time_for_a_larger_test(core_seconds, seconds_left, kept):
    planner, quotes = Planner(core_seconds, 2, 2), [replace(QUOTE, least_test=20, whole_test=100)]
    assert seconds_left - planner.closing(quotes) - planner.last_fit_limit(quotes, seconds_left) == pytest.approx(kept)


def test_finalists_on_one_backbone_pay_for_its_test_features_once():
    heads = [replace(QUOTE, trial=number, test_inputs="features") for number in range(3)]
    assert TWO_MINUTES.closing(heads) == TWO_MINUTES.closing(heads[:1])


def test_a_far_worse_network_is_a_finalist_only_if_none_that_is_better_is_as_quick():
    leaders = [replace(QUOTE, trial=number, training=1, speed_class=2) for number in range(3)]
    worse = [
        replace(QUOTE, trial=3 + at, training=1, loss=5 + at, speed_class=one) for at, one in enumerate((2, 1, 1, 0))
    ]
    assert [quote.trial for quote in TWO_MINUTES.finals(leaders + worse, 80).finalists] == [0, 1, 2, 4, 6]


def test_a_short_search_has_no_time_for_backbones():
    assert TWO_MINUTES.has_time_for_backbones(15) and not TWO_MINUTES.has_time_for_backbones(8)


def test_experiments_get_only_time_that_is_left_over_and_not_all_of_that():
    trainings = [3, 30, 3, 3]
    assert TWO_MINUTES.experiments(trainings, 3, seconds=5) == []
    assert TWO_MINUTES.experiments(trainings, 3, seconds=10) == [0, 2]
    assert TWO_MINUTES.experiments(trainings, 3, seconds=100) == [0, 2, 3]
    assert replace(TWO_MINUTES, uses_clock=False).experiments(trainings, 3, math.inf) == []


def test_the_last_fit_gives_up_little_for_a_learning_curve_and_nothing_without_a_clock():
    assert 6 < TWO_MINUTES.curve_reserve(3, folds=3) < 0.07 * 112
    assert TWO_MINUTES.curve_reserve(4, folds=3) == replace(TWO_MINUTES, uses_clock=False).curve_reserve(3, 3) == 0


def test_the_labels_are_checked_even_when_the_study_is_late():
    assert 0 < TWO_MINUTES.label_check_allowance(-3) == TWO_MINUTES.closing([]) < TWO_MINUTES.label_check_allowance(30)
