import itertools
import random

import numpy as np
import pytest
from scipy.stats import ttest_rel

from bench.families.cnn import CnnParams
from bench.families.pretrained import PretrainedParams
from bench.report.effect_plots import heat_maps
from bench.report.effect_words import edge_reached, sentence
from bench.report.effects import designs, parameter_effects
from bench.stats.contrasts import contrast
from bench.store.diagnosis import Diagnosis, Neighbour
from tests.report.made_up import around, changed, make_study, make_trial, scores

SUMMARY, TRIAL = make_study()[0], changed(make_trial(1), state="complete", history=[])
PLAIN = CnnParams(conv_layers=1)


class WithArguments(CnnParams):
    arguments: dict[str, int]

    @property
    def in_effect(self):
        return self.model_dump(exclude={"arguments"}) | self.arguments


def trial(number, score, seed=None, allowance=None, promoted_from=None, like=PLAIN, **values):
    fields = {"allowance": allowance, "promoted_from": promoted_from, "seed": number if seed is None else seed}
    return changed(
        TRIAL, number=number, params=changed(like, **values), scores=changed(scores(1), accuracy=score), **fields
    )


def led_by(trials, **fields):
    return changed(SUMMARY, ranking=[changed(SUMMARY.best, params=trials[0].params)], **fields)


def effects(trials, **fields):
    return {effect.parameter: effect for effect in parameter_effects(led_by(trials, **fields), trials)}


def grid(repeats, score):
    cells = itertools.product(range(repeats), (1, 2, 3), (0, 1), (32, 64))
    return [
        trial(number, score(seed, conv, dense), seed, conv_layers=conv, dense_layers=dense, layer_size=size)
        for number, (seed, conv, dense, size) in enumerate(cells)
    ]


def test_two_levels_in_blocks_are_a_paired_t_test():
    first, second = np.random.default_rng(0).normal([[0.5], [0.6]], 0.03, (2, 6))
    found = contrast(np.append(first, second), np.repeat([0, 1], 6), np.tile(np.arange(6), 2)).interval()
    assert (found.low, found.high) == pytest.approx(tuple(ttest_rel(second, first).confidence_interval()))


def test_in_a_grid_neither_a_lucky_seed_nor_an_interaction_blurs_an_effect():
    trials = grid(2, lambda seed, conv, dense: 0.5 + 0.1 * seed + 0.05 * conv * dense)
    found = effects(trials, finals=changed(SUMMARY.finals, images=100_000))
    assert sentence(found["conv_layers"]) == (
        "3 scored 5.00 points above 1 (95% interval 4.82 to 5.18), averaged over a grid of 24 trials on paired seeds."
    )
    assert sentence(found["layer_size"]).startswith("No clear effect")
    assert sentence(found["epochs"]) == "Never varied: it was 10."
    first, *others = heat_maps(designs(led_by(trials), trials)[0])
    assert (first.down, first.across, first.columns, len(others)) == ("conv_layers", "dense_layers", ["0", "1"], 2)
    assert first.rows["3"][1] == pytest.approx((0.7, 4, 1)) and "same other settings" in first.caption


def test_a_grid_with_holes_compares_only_like_cells():
    trials = grid(1, lambda seed, conv, dense: 0.5 + 0.3 * dense + 0.01 * conv)
    holed = [one for one in trials if (one.params.conv_layers, one.params.dense_layers) != (3, 1)]
    assert effects(holed)["conv_layers"].comparison.gain == pytest.approx(0.02)
    assert "clues" in heat_maps(designs(led_by(holed), holed)[0])[0].caption


def test_a_familys_own_arguments_have_effects_too():
    like = WithArguments(arguments={})
    cells = enumerate(itertools.product((0, 1, 2), (3, 5)))
    trials = [trial(number, 0.5 + k / 20, seed, like=like, arguments={"kernel": k}) for number, (seed, k) in cells]
    assert sentence(effects(trials)["kernel"]).startswith("5 scored 10.00 points above 3")


def test_a_parameter_is_not_credited_with_a_longer_rung_or_with_the_company_it_keeps():
    draw, trials = random.Random(0), []
    for number in range(60):
        conv = draw.choice((2, 3))
        dense, is_long = (int(draw.random() < 0.6 * conv - 1) for _ in range(2))
        score = 0.6 + 0.2 * is_long + 0.1 * dense + draw.gauss(0, 0.01)
        trials.append(trial(number, score, allowance=1 + 2 * is_long, conv_layers=conv, dense_layers=dense))
    found = effects(trials)
    assert found["conv_layers"].comparison.gain < 0.01 and not found["conv_layers"].comparison.is_clear
    assert found["dense_layers"].comparison.gain == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("design", ["grid", "search"])
def test_chance_is_seldom_called_an_effect(design):
    draw = random.Random(0)

    def noise(*_):
        return draw.gauss(0.7, 0.05)

    def searched():
        return [trial(n, noise(), conv_layers=draw.randint(1, 3), learning_rate=draw.random()) for n in range(18)]

    runs = (effects(grid(2, noise) if design == "grid" else searched())["conv_layers"].comparison for _ in range(100))
    assert sum(found.is_clear for found in runs if found) <= 8


def test_a_parameter_that_was_hardly_varied_has_too_little_evidence_and_no_figure():
    trials = [trial(number, 0.8 + number / 1000, dense_layers=int(number == 0)) for number in range(20)]
    said = sentence(effects(trials)["dense_layers"])
    assert said.startswith("Too little evidence") and "points" not in said


def test_epochs_that_the_rungs_set_are_judged_by_promotions():
    brief = [trial(n, 0.5 + n / 20, allowance=1, epochs=2 + n % 2, layer_size=8 + n) for n in range(4)]
    longer = [
        trial(4 + n, one.scores.accuracy + 0.1, n, 3, n, like=one.params, epochs=3 * one.params.epochs)
        for n, one in enumerate(brief)
    ]
    said = sentence(effects(brief + longer)["epochs"])
    assert said.startswith("6–9 scored 10.00 points above 2–3 (95%") and said.endswith("over 4 promotions.")
    assert "too few runs for an interval" in sentence(effects(brief + longer[:1])["epochs"])


def test_depths_are_compared_within_the_best_backbone():
    ridge = PretrainedParams(head="ridge")
    cells = [("best", 2, 0.7), ("best", 4, 0.9), ("other", 2, 0.8), ("other", 6, 0.1)]
    found = effects([trial(n, s, like=ridge, backbone=b, conv_layers=depth) for n, (b, depth, s) in enumerate(cells)])
    assert sentence(found["conv_layers"]).startswith("4 scored 20.00 points above 2 (95%")
    assert sentence(found["learning_rate"]) == "It had no bearing on any trial."


def test_the_winners_neighbour_answers_what_the_search_could_not():
    neighbour = Neighbour(parameter="conv_layers", own=1, value=2, gain=around(-0.04))
    found = effects([trial(0, 0.9)], diagnosis=Diagnosis(neighbours=[neighbour]))
    assert sentence(found["conv_layers"]).startswith("1 scored 4.00 points above 2 (95% interval 3.00 to 5.00), in the")


@pytest.mark.parametrize(
    ("slope", "allowed", "end"),
    [(0.1, [1, 3], "top"), (-0.1, [1, 3], "bottom"), (0.1, [1, 5], None), (0, [1, 3], None)],
)
def test_an_edge_is_hinted_at_only_where_the_scores_rise_toward_it(slope, allowed, end):
    found = effects(grid(2, lambda seed, conv, dense: 0.5 + slope * conv - dense / 10))
    summary = changed(SUMMARY, space={"cnn": {"conv_layers": allowed, "dense_layers": [0, 1], "epochs": [10, 50]}})
    assert [edge_reached(summary, found[name]) for name in ("conv_layers", "dense_layers", "epochs")] == [
        end,
        None,
        None,
    ]
