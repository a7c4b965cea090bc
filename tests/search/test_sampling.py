import math
import time

import pytest

from bench.config.params import Blueprint
from bench.config.space import Range, Space
from bench.families.cnn import Cnn, CnnParams
from bench.schedule.budget import Budget
from bench.schedule.prices import Prices
from bench.search.sampler import Sampler
from bench.stats.scores import Scores
from bench.store.records import Epoch, Trial
from bench.workers.jobs import Hardware

SPACE = Space("cnn", {"learning_rate": Range(min=1e-5, max=1.0, log=True), "layer_size": (4, 8), "epochs": (10,)})


def ended(number, params, *losses):
    scores = [Scores(loss=loss, accuracy=0.5, precision=0.5, recall=0.5, f1=0.5) for loss in losses]
    history = [Epoch(number=n + 1, train_loss=1, learning_rate=1, validation=s) for n, s in enumerate(scores)]
    fixed = {"seed": 0, "parameter_count": 1, "train_images": 1, "started": 0, "ended": 0}
    return Trial(number=number, state="complete", params=params, history=history, scores=scores[-1], **fixed)


def priced(params):
    size = Cnn().size(Blueprint(params=params, channels=3, classes=2, mean=[], deviation=[]), 0)
    return params, Cnn().work(params, size, 1000, 0)


def search(sampler, count):
    trials = []
    for number in range(count):
        params = sampler.next_sample(lambda params: params)
        trials.append(ended(number, params, abs(math.log10(params.learning_rate) + 3)))
        sampler.observe(trials[-1])
    return trials


def test_tpe_closes_in_on_the_optimum_also_past_its_history_limit():
    tpe, random = (search(Sampler(SPACE, [], 0, method), 170)[-30:] for method in ("tpe", "random"))
    assert sum(trial.loss for trial in tpe) < 0.6 * sum(trial.loss for trial in random)


def test_a_continued_study_draws_new_samples():
    stored = search(Sampler(SPACE, [], 0), 2)
    rates = [trial.params.learning_rate for trial in stored + search(Sampler(SPACE, stored, 0), 2)]
    assert len(set(rates)) == 4


def test_no_configuration_is_proposed_twice_even_while_it_runs():
    sampler = Sampler(Space("cnn", {"layer_size": (4, 8), "epochs": (1, 2)}), [], 0)
    proposals = [sampler.next_sample(lambda params: params) for _ in range(5)]
    assert len(set(proposals[:4])) == 4 and proposals[4] is None


def test_a_start_changes_the_best_trial_so_far_and_stays_in_the_space():
    sampler = Sampler(SPACE, [ended(0, CnnParams(learning_rate=0.02, layer_size=4), 0.1)], 0)
    sampler.starts.append({"layer_size": 64})
    assert sampler.next_start(lambda params: params) == CnnParams(learning_rate=0.02, layer_size=8)


def test_most_proposals_change_little_of_the_leader_and_none_what_the_pilot_settled():
    wide = dict.fromkeys(("zoom", "shift", "brightness", "dropout", "label_smoothing"), Range(min=0.0, max=0.5))
    space = Space("cnn", wide | {"flips": ("none", "horizontal", "all")}, starts=[{}])
    leader = CnnParams(**dict.fromkeys(wide, 0.25))
    sampler = Sampler(space, [ended(0, leader, 0.1)], 0, fixed={"flips": "all"})
    proposals = [sampler.next_sample(lambda params: params) for _ in range(40)]
    changes = [sum(getattr(params, name) != 0.25 for name in wide) for params in proposals]
    assert changes.count(3) > 20 and changes.count(5) > 3 and {params.flips for params in proposals} == {"all"}


@pytest.mark.parametrize(
    ("kind", "precision", "seconds", "dearer"),
    [("cpu", "float32", 60, 2), ("cpu", "bfloat16", 60, 1), ("mps", "float32", 60, 1), ("cpu", "float32", math.inf, 1)],
)
def test_first_trials_are_priced_for_float32_only_under_a_clock(kind, precision, seconds, dearer):
    hardware = Hardware(kind=kind, name="", precision=precision, gpus=0)
    prices = Prices.starting_on(hardware, Budget.plan(time.time() + seconds, trials=10, workers=2))
    work = priced(CnnParams())
    assert prices.seconds(*work) == pytest.approx(dearer * Prices().seconds(*work))


def test_the_cost_model_learns_a_machine_whose_steps_cost_more_than_its_arithmetic():
    shapes = [CnnParams(conv_layers=3, layer_size=width, image_size=size) for width in (8, 64) for size in (32, 96)]
    prices = Prices()
    for params in shapes * 15:
        prices.observe(*priced(params), seconds=2.0)
    assert [prices.seconds(*priced(p)) for p in shapes] == pytest.approx([2.0] * 4, rel=0.4)
