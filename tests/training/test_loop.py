import copy
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch import nn

from bench.config.params import Blueprint
from bench.families.cnn import CnnParams
from bench.stats.calibration import image_weights
from bench.stats.metrics import score_logits
from bench.stats.scores import Scores
from bench.system.errors import UserError
from bench.training import batches
from bench.training.augment import augment
from bench.training.device import Device
from bench.training.loop import _draw_epoch, train
from bench.training.optimiser import Optimiser, orthogonalised
from bench.training.schedule import Schedule
from bench.training.task import Rows, Task
from tests.networks import build_network

CPU = Device.choose("cpu", "float32")
LABELS = np.arange(97) % 2
PIXELS = (np.random.default_rng(0).normal(100, 40, (97, 8, 8, 3)) + 25 * LABELS[:, None, None, None]).clip(0, 255)
TASK = Task(train=Rows(np.arange(65), LABELS[:65]), validation=Rows(np.arange(65, 97), LABELS[65:]), seed=1)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="there is no MPS device")


def fit(task=TASK, device=CPU, report=lambda epoch: None, **changes):
    settings = {"conv_layers": 1, "layer_size": 4, "dense_layers": 1, "image_size": 8, "normalisation": "batch"}
    params = CnnParams(**settings | {"learning_rate": 0.01, "epochs": 8} | changes)
    torch.manual_seed(0)
    model = build_network(Blueprint(params=params, channels=3, classes=2, mean=[110] * 3, deviation=[40] * 3))
    return model, train(model, params, PIXELS.astype(np.uint8), task, device, report)


@pytest.mark.parametrize("kind", ["cpu", pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)])
def test_it_learns_and_reports_each_epoch_though_one_image_is_left_over(kind):
    reported = []
    _, outcome = fit(device=Device.choose(kind), report=reported.append, flips="all", shift=0.1, schedule="one_cycle")
    assert outcome.state == "complete" and outcome.scores.accuracy > 0.9
    assert [epoch.number for epoch in reported] == list(range(1, 9))
    assert outcome.images_seen == 8 * 65 and outcome.peak_memory_mb > 0


@needs_cuda
def test_streaming_to_a_gpu_gives_the_batches_of_resident_data(monkeypatch):
    device, rows = Device.choose("cuda"), np.arange(10, 50)
    resident = batches.Batches(PIXELS.astype(np.uint8), rows, device)
    monkeypatch.setattr(batches, "SHARE_OF_FREE_GPU_MEMORY", 0)
    streamed = batches.Batches(PIXELS.astype(np.uint8), rows, device)
    assert torch.equal(*(source.take(source.place(np.array([3, 1]))) for source in (resident, streamed)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_an_absent_device_is_the_users_mistake():
    with pytest.raises(UserError, match="--device cuda"):
        Device.choose("cuda")


def test_a_seed_repeats_and_another_differs():
    first, again, other = (fit(replace(TASK, seed=seed), rotation=10)[1].history for seed in (1, 1, 2))
    assert first == again != other


def test_early_stopping_keeps_the_best_weights():
    noise = replace(TASK, train=Rows(TASK.train.rows, np.random.default_rng(1).integers(0, 2, 65)))
    model, outcome = fit(noise, epochs=60, patience=3, monitor="accuracy")
    accuracies = [epoch.validation.accuracy for epoch in outcome.history]
    assert len(accuracies) == np.argmax(accuracies) + 4 < 60
    held_out = batches.Batches(PIXELS.astype(np.uint8), TASK.validation.rows, CPU)
    np.testing.assert_array_equal(batches.outputs(model, held_out, CPU), outcome.logits)
    assert outcome.scores.accuracy == max(accuracies)


def test_divergence_and_the_deadline_are_each_marked():
    assert fit(learning_rate=1e30, normalisation="none")[1].state == "failed"
    assert fit(replace(TASK, deadline=time.time() - 1))[1].state == "cut_off"


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_resumed_training_ends_as_an_unbroken_one_and_repeats_no_epoch(optimiser, monkeypatch):
    settings = {"schedule": "cool_down", "optimiser": optimiser, "rotation": 10, "dropout": 0.2}
    checkpoint = fit(replace(TASK, may_resume=True), epochs=4, **settings)[1].checkpoint
    unbroken, whole = fit(epochs=9, **settings)
    epochs = []
    monkeypatch.setattr(Schedule, "observe", lambda _, scores: epochs.append(scores))
    resumed, outcome = fit(replace(TASK, resume=checkpoint), epochs=9, **settings)
    assert all(torch.equal(value, resumed.state_dict()[name]) for name, value in unbroken.state_dict().items())
    assert (outcome.history, outcome.images_seen, len(epochs)) == (whole.history, whole.images_seen, 7)


def test_muon_evens_out_singular_values_and_takes_only_normalised_filters():
    skewed = torch.randn(8, 40, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1, 8)[:, None]
    before, after = (torch.linalg.svdvals(matrix) for matrix in (skewed, orthogonalised(skewed)))
    assert before[0] / before[-1] > 8 and after[0] / after[-1] < 2
    layers = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Conv2d(2, 2, 3))
    assert [id(one) for one in Optimiser(layers, CnnParams(optimiser="muon")).filters] == [id(layers[0].weight)]


def test_adamw_steps_as_torchs_own():
    ours = nn.Linear(3, 2)
    theirs = copy.deepcopy(ours)
    optimiser = Optimiser(ours, CnnParams(weight_decay=0.1))
    reference = torch.optim.AdamW(
        [{"params": theirs.weight}, {"params": theirs.bias, "weight_decay": 0}], 0.01, weight_decay=0.1
    )
    for batch in torch.randn(4, 5, 3):
        (ours(batch).square().sum() + theirs(batch).square().sum()).backward()
        optimiser.step(0.01)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.fixture
def ticking_clock(monkeypatch):
    """A second passes at each look."""
    clock = SimpleNamespace(time=iter(range(10**6)).__next__, perf_counter=time.perf_counter)
    monkeypatch.setattr("bench.training.loop.time", clock)


def test_a_paced_training_anneals_by_its_deadline(ticking_clock):
    _, outcome = fit(replace(TASK, validation=None, deadline=30, paced=True), epochs=1000, schedule="one_cycle")
    assert outcome.state == "complete" and len(outcome.history) == 10
    assert outcome.history[-1].learning_rate < 0.01 * 0.01


@pytest.mark.parametrize("deadline", [30, 31, 32])
def test_an_unwatched_training_that_the_clock_ends_is_scored(ticking_clock, deadline):
    _, outcome = fit(replace(TASK, watched=False, deadline=deadline, paced=True), epochs=1000, schedule="cool_down")
    assert outcome.scores and len(outcome.logits) == len(TASK.validation.rows)


def test_a_training_within_one_tick_of_the_clock_still_takes_time(monkeypatch):
    monkeypatch.setattr("bench.training.loop.time.time", lambda: 1000.0)
    assert fit(epochs=1)[1].seconds > 0


@needs_cuda
def test_a_seed_repeats_on_a_gpu():
    device = Device.choose("cuda")
    device.make_repeatable()
    first, second = (fit(device=device, pooling_head="max", rotation=10)[0].state_dict() for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_the_rate_falls_on_a_plateau_to_its_floor():
    settings = {"plateau_patience": 2, "min_learning_rate": 0.005, "min_change": 0.01}
    schedule, rates = Schedule(CnnParams(schedule="plateau", learning_rate=0.1, **settings)), []
    for loss in (1.0, 0.5, 0.499, 0.498, 0.6, 0.6, 0.6):
        schedule.observe(Scores(loss=loss, accuracy=0, precision=0, recall=0, f1=0))
        rates.append(schedule.learning_rate(0.5, 0))
    assert rates == pytest.approx([0.1, 0.1, 0.1, 0.01, 0.01, 0.005, 0.005])


def test_an_epoch_has_each_image_once_or_evens_out_the_classes():
    labels, random = np.repeat([0, 1], [950, 50]), np.random.default_rng(0)
    assert sorted(_draw_epoch(image_weights(labels, 0), random)) == list(range(1000))
    assert labels[_draw_epoch(image_weights(labels, 1), random)].mean() == pytest.approx(0.5, abs=0.02)


def test_flips_give_exactly_the_symmetries_of_the_square():
    image = 255 * torch.rand(1, 3, 6, 6)
    symmetries = [side.rot90(turns, (2, 3)) for side in (image, image.flip(3)) for turns in range(4)]
    for flips, expected in (("horizontal", {0, 4}), ("all", set(range(8)))):
        changed = augment(image.repeat(200, 1, 1, 1), CnnParams(flips=flips))
        distances = torch.stack([(changed - symmetry).abs().amax((1, 2, 3)) for symmetry in symmetries])
        assert distances.amin(0).max() < 0.01 and set(distances.argmin(0).tolist()) == expected


@pytest.mark.parametrize(("classes", "present"), [(2, 2), (5, 5), (5, 4)])
def test_scores_agree_with_scikit_learn(classes, present):
    random = np.random.default_rng(classes)
    labels = random.integers(0, present, 300)
    logits = (random.normal(size=(300, classes)) + np.eye(classes)[labels]).astype(np.float32)
    scores, predicted = score_logits(logits, labels, 0, 1), logits.argmax(1)
    macro = metrics.precision_recall_fscore_support(labels, predicted, labels=range(present), average="macro")
    positive = metrics.precision_recall_fscore_support(labels, predicted, labels=[1], average="macro")
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx(macro[:3])
    assert (scores.positive_precision, scores.positive_recall, scores.positive_f1) == pytest.approx(positive[:3])
