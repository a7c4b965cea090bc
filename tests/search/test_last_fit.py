"""The last fit on a set that is far larger than the search's sample."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

from bench.families.cnn import CnnParams
from bench.search import last_fit
from bench.store.model_folder import WEIGHTS_FILE, read_description
from tests.studies import SmallStudy, draw_stripes

SEARCHED = 24


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.study.setup.search_images", lambda *_, **__: (16, SEARCHED - 16))
    return SmallStudy(tmp_path, draw_stripes(tmp_path / "data", (100, 100)))


def run_with_reach(study, monkeypatch, times_the_weights_at_hand, **options):
    """The winner's description and weights, and its weights before the last fit."""
    at_hand = []

    def reach(_, fit, deadline):
        at_hand.append(fit.model.weights)
        return times_the_weights_at_hand * fit.model.images_seen

    monkeypatch.setattr(last_fit, "_images_in_reach", reach)
    study.run(trials=2, **options)
    best = study.folder().best
    return read_description(best), safetensors.numpy.load_file(best / WEIGHTS_FILE), safetensors.numpy.load(at_hand[0])


@pytest.mark.parametrize(("reach", "min_recall", "goes_on"), [(10, None, True), (1, 0.8, True), (10, 0.8, False)])
def test_the_last_fit_goes_on_from_a_fold_unless_a_threshold_needs_a_fresh_start(
    large, monkeypatch, reach, min_recall, goes_on
):
    large.append('optimiser = "adamw"')
    large.edit("{ min = 0.003, max = 0.03, log = true }", "0.000001")
    description, shipped, before = run_with_reach(large, monkeypatch, reach, min_recall=min_recall, positive="down")
    assert ("trained further" in description.training) == goes_on and description.test.trained_on > 100
    # At this learning rate, weights stay near wherever they started.
    assert np.allclose(shipped["body.1.weight"], before["body.1.weight"], atol=1e-3) == goes_on


def test_a_last_fit_too_short_to_gain_is_not_run(large, monkeypatch):
    description, shipped, before = run_with_reach(large, monkeypatch, 0.1)
    assert description.test.trained_on < SEARCHED
    assert all(np.array_equal(shipped[name], before[name]) for name in before)


def slow_costs():
    """100,000 images, each of which takes a millisecond to decode and ten to train on."""
    return SimpleNamespace(
        budget=SimpleNamespace(core_seconds=30),
        workers=1,
        pool=SimpleNamespace(solo_threads=lambda: 1),
        subsets=SimpleNamespace(all_but_test=np.arange(100_000), search=np.arange(10), sample=lambda rows, n: rows[:n]),
        inputs=lambda _, rows: len(rows) / 1000,
        refitting=lambda _, images: images / 100,
    )


LEADER = SimpleNamespace(params=CnnParams(), loss=1.0, timing=None, rounds=1)


def test_no_more_is_decoded_than_the_training_reaches():
    assert 900 < len(last_fit._affordable_rows(slow_costs(), LEADER, np.arange(100_000), time.time() + 11)) <= 1010


@pytest.fixture
def long_last_fit(large, monkeypatch):
    monkeypatch.setattr("bench.schedule.planner.Planner.rungs", [0.02])
    return large


def test_a_long_last_fit_ships_a_committee_with_its_own_figures_unless_a_limit_forbids(long_last_fit):
    study, summary = long_last_fit, long_last_fit.run(trials=1, workers=2)
    first, best = read_description(study.folder().best), summary.best
    weights = safetensors.numpy.load_file(study.folder().best / WEIGHTS_FILE)
    assert not np.allclose(weights["body.0.0.1.weight"], weights["body.0.1.1.weight"])
    assert best.parameter_count == first.parameter_count == 2 * study.trials()[0].parameter_count
    assert best.latency.megabytes == pytest.approx((study.folder().best / "model.onnx").stat().st_size / 1e6, rel=0.2)
    assert any("ships as 2 networks" in note for note in summary.notes)
    study.run(trials=1, workers=2, max_params=first.parameter_count - 1)
    assert read_description(study.folder().best).parameter_count == first.parameter_count / 2


def test_a_study_file_can_ask_for_a_single_network(long_last_fit):
    long_last_fit.file.write_text("committee = 1\n" + long_last_fit.file.read_text())
    summary = long_last_fit.run(trials=1, workers=2)
    assert summary.best.parameter_count == long_last_fit.trials()[0].parameter_count
