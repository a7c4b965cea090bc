import pytest

from bench.config.spec import Published
from bench.report.answer import findings, headline
from bench.report.markdown import ranking_markdown
from bench.stats.scores import Interval
from bench.store.summary import Baseline
from tests.report.made_up import RECIPE, around, changed, latency, make_operating_point, make_study, make_test_result


@pytest.fixture(scope="module")
def summary():
    return make_study()[0]


def told(summary):
    return " ".join(findings(summary))


def test_the_headline_says_which_how_good_how_fast_and_against_what(summary):
    assert headline(summary) == (
        f"The best network is '{summary.best.architecture}': 98.50% accuracy on 200 test images "
        "(95% interval 97.50–99.50%, 3 errors), and 8 ms an image on Made-up CPU. That is 5.00 points above "
        "the baseline 'tutorial', which scores 93.50% (13 errors; paired difference 2.00 to 8.00 points)."
    )


@pytest.mark.parametrize(
    ("value", "low", "high", "expected"),
    [
        (0.05, -0.01, 0.1, "not separable from the baseline"),
        (0.05, 0, 0.1, "not separable from the baseline"),
        (-0.05, -0.1, -0.01, "5.00 points below the baseline"),
    ],
)
def test_no_lead_is_claimed_that_the_interval_does_not_show(summary, value, low, high, expected):
    baseline = changed(summary.baselines[0], test_behind_best=Interval(value=value, low=low, high=high))
    assert expected in headline(changed(summary, baselines=[baseline]))


def test_the_headline_takes_the_strongest_baseline(summary):
    stronger = changed(summary.baselines[0], name="stronger", test=make_test_result(summary.data.classes, 5))
    assert "'stronger'" in headline(changed(summary, baselines=[*summary.baselines, stronger]))


def test_both_picks_and_the_ties_are_named(summary):
    assert "Ranks 2 and 3 are not separable from the best" in told(summary)
    assert f"within 1 point of the best is '{summary.ranking[1].architecture}' (rank 2), at 2.7 ms" in told(summary)
    alone = changed(summary, fastest=summary.best.trial, tolerance=0.005)
    assert "no faster finalist is shown to be within 0.5 points" in told(alone)


def with_latencies(summary, *milliseconds):
    ranking = [changed(entry, latency=latency(ms)) for entry, ms in zip(summary.finalists, milliseconds, strict=True)]
    return changed(summary, ranking=ranking, fastest=summary.best.trial)


def test_a_winner_is_called_fastest_only_if_it_is(summary):
    assert "fastest" not in ranking_markdown(with_latencies(summary, 200, 1, 300, 300))
    report = ranking_markdown(with_latencies(summary, 0.5, 1, 300, 300))
    assert "(best and fastest)" in report and "Under about 1, 10 or 100 ms, the best finalist is the winner" in report


def test_the_best_finalist_under_each_latency_is_named(summary):
    names = [entry.architecture for entry in summary.finalists]
    sentences = told(with_latencies(summary, 200, 40, 1.1, 0.2))
    assert f"Under about 1 or 10 ms, the best finalist is '{names[2]}' (rank 3, 1.1 ms), with 97.20%" in sentences
    assert f"Under about 100 ms, the best finalist is '{names[1]}' (rank 2, 40 ms)" in sentences
    assert "No finalist runs in under about 10 ms" in told(with_latencies(summary, 200, 40, 30, 20))


@pytest.mark.parametrize(
    ("images_seen", "test_gap", "is_marked", "is_shown"),
    [(800, 0.6, True, False), (800, 0.01, True, True), (16_000, 0.6, False, True)],
)
def test_a_score_of_barely_trained_weights_does_not_stand_for_the_network(
    summary, images_seen, test_gap, is_marked, is_shown
):
    best = changed(summary.best, params=RECIPE, images_seen=16_000)
    test = make_test_result(summary.data.classes, 132)
    rival = changed(summary.ranking[1], params=RECIPE, images_seen=images_seen, test=test)
    report = ranking_markdown(changed(summary, ranking=[best, changed(rival, test_behind_best=around(test_gap))]))
    assert ("less trained" in report, "34.00%" in report) == (is_marked, is_shown)
    improved = changed(summary, ranking=[changed(best, score=around(0.6)), rival])
    assert ("clearly above the 60.00% of the finals" in told(improved)) == is_marked


def test_families_are_compared_on_scores_of_one_kind(summary):
    assert "In the finals a backbone adds 0.40 points (98.00% against 97.60%), which is not separable" in told(summary)
    screened = changed(summary.ranking[1], score=None, separable=None, search_score=0.9)
    ranking = [changed(summary.best, search_score=0.99), screened]
    assert "In the search a backbone adds 9.00 points" in told(changed(summary, ranking=ranking))
    assert "backbone" not in told(changed(summary, ranking=[summary.best]))


def test_the_minimum_recall_is_answered(summary):
    summary = changed(summary, operating_point=make_operating_point())
    sentences = told(summary)
    assert "To catch 99% of 'cracked', the model flags an image from a confidence of 0.125." in sentences
    assert "on 200 test images it catches 496 of 500, with 9 false alarms in 500" in headline(summary)


def test_a_published_figure_comes_only_with_its_data(summary):
    assert "published" not in told(summary)
    published = Published(accuracy=0.9942, data="all 40,000 images")
    skipped = Baseline(name="big", params=RECIPE, parameter_count=1, not_run="it is slow", published=published)
    sentences = told(changed(summary, baselines=[skipped]))
    assert "'big' was not run: it is slow." in sentences
    assert "is 99.42%, on all 40,000 images." in sentences


def test_a_reused_test_set_is_not_simply_called_unbiased(summary):
    assert "used once" in told(summary)
    sentences = told(changed(summary, test_uses=3))
    assert "used 3 times" in sentences
    assert "unbiased only if" in sentences


def test_without_finals_nothing_is_called_separable_or_fastest():
    sentences = told(make_study(finals=False)[0])
    assert "No finals were held" in sentences
    assert "separable" not in sentences
    assert "fastest" not in sentences


def test_a_lone_finalist_is_not_said_to_have_beaten_anything(summary):
    sentences = told(changed(summary, ranking=[summary.best], fastest=summary.best.trial))
    assert "the only finalist" in sentences
    assert "fastest" not in sentences


def test_a_test_score_far_below_the_finals_is_pointed_out(summary):
    assert "clearly below" not in told(summary)
    best = changed(summary.best, test=make_test_result(summary.data.classes, 30))
    assert "clearly below the 98.00% of the finals" in told(changed(summary, ranking=[best]))


def test_a_baseline_tested_on_other_images_gives_its_own_count(summary):
    baseline = changed(summary.baselines[0], test=make_test_result("abc", 13))
    assert "(13 errors in 300;" in headline(changed(summary, baselines=[baseline]))
