"""The one training loop: trials, baselines, finals and the last fit, of every family, on every device."""

import copy
import io
import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bench.stats.calibration import image_weights
from bench.stats.metrics import score_logits
from bench.store.records import Epoch
from bench.system.array_file import RowSource
from bench.system.seeds import derive_seed
from bench.training.augment import augment
from bench.training.batches import Batches, outputs
from bench.training.device import Device
from bench.training.optimiser import Optimiser
from bench.training.schedule import Schedule
from bench.training.settings import TrainingParams
from bench.training.task import Checkpoint, Fitted, Task, steps_an_epoch


def train(
    model: nn.Module,
    params: TrainingParams,
    inputs: RowSource,
    task: Task,
    device: Device,
    report: Callable[[Epoch], None] = lambda epoch: None,
) -> Fitted:
    """Trains `model` in place, from the weights that it has, on pixels or on features."""
    # Durations come from the counter: on Windows, the clock ticks only every 16 ms.
    started, counter = time.time(), time.perf_counter()
    torch.manual_seed(task.seed)
    random = np.random.default_rng(task.seed)
    device.place(model)
    batches = Batches(inputs, task.train.rows, device)
    held_out = task.validation and Batches(inputs, task.validation.rows, device)
    weights = image_weights(task.train.labels, task.balance)
    optimiser, schedule = Optimiser(model, params), Schedule(params)
    steps = steps_an_epoch(len(batches), params.batch_size)
    outcome, kept_weights = _restored(task.resume, model, optimiser) if task.resume else Fitted(), None
    counter, now = counter - outcome.seconds, time.time()

    for number in range(len(outcome.history) + 1, params.epochs + 1):
        model.train()
        if params.schedule == "cool_down":
            # So that a checkpoint needs no generator's state.
            torch.manual_seed(seed := derive_seed(task.seed, number))
            random = np.random.default_rng(seed)
        order = _draw_epoch(weights, random)
        labels = torch.from_numpy(task.train.labels[order]).to(device.where).tensor_split(steps)
        losses, out_of_time = [], False
        for step, positions in enumerate(batches.place(order).tensor_split(steps)):
            if out_of_time := now >= task.deadline:
                break
            progress = (number - 1 + (step + 0.5) / steps) / params.epochs
            if task.paced:
                progress = max(progress, (now - started) / (task.deadline - started))
            rate = schedule.learning_rate(progress, (number - 1) * steps + step)
            batch = batches.take(positions)
            batch = device.lay_out(augment(batch, params)) if batches.are_images else batch
            with device.autocast(), device.attention():
                logits = model(batch)
            loss = functional.cross_entropy(logits.float(), labels[step], label_smoothing=params.label_smoothing)
            loss.backward()
            optimiser.step(rate)
            losses.append(loss.detach())
            outcome.images_seen += len(positions)
            now = time.time()

        outcome.peak_memory_mb = max(outcome.peak_memory_mb, device.memory_mb())
        if out_of_time and not (task.paced and outcome.images_seen):
            outcome.state = "cut_off"
            break
        train_loss = torch.stack(losses).mean().item()
        out_of_time = task.paced and now >= task.deadline
        is_due = task.watched or out_of_time or number == params.epochs
        validated = outputs(model, held_out, device) if held_out and is_due else None
        if not math.isfinite(train_loss) or (validated is not None and not np.isfinite(validated).all()):
            outcome.state, outcome.error = "failed", f"The loss diverged in epoch {number}."
            break

        scores = None
        if task.validation and validated is not None:
            scores = score_logits(validated, task.validation.labels, task.score_balance, task.positive)
            if schedule.observe(scores) or not params.patience:
                outcome.scores, outcome.logits = scores, validated
                kept_weights = copy.deepcopy(model.state_dict()) if params.patience else None
        outcome.history.append(Epoch(number=number, train_loss=train_loss, learning_rate=rate, validation=scores))
        report(outcome.history[-1])
        if out_of_time or schedule.is_out_of_patience:
            break
        if task.may_resume and number == schedule.last_resumable_epoch:
            so_far = replace(outcome, history=[*outcome.history], seconds=time.perf_counter() - counter)
            outcome.checkpoint = _checkpoint(so_far, model, optimiser)

    if kept_weights:
        model.load_state_dict(kept_weights)
    device.synchronise()
    outcome.seconds = time.perf_counter() - counter
    return outcome


def _checkpoint(so_far: Fitted, model: nn.Module, optimiser: Optimiser) -> Checkpoint:
    file = io.BytesIO()
    torch.save([model.state_dict(), optimiser.state], file)
    return Checkpoint(so_far, file.getvalue())


def _restored(checkpoint: Checkpoint, model: nn.Module, optimiser: Optimiser) -> Fitted:
    weights, state = torch.load(io.BytesIO(checkpoint.states), map_location="cpu", weights_only=True)
    model.load_state_dict(weights)
    for own, stored in zip(optimiser.state, state, strict=True):
        own.copy_(stored)
    return copy.deepcopy(checkpoint.so_far)


def _draw_epoch(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Systematic sampling: each image comes as near to its share of times as can be, and once if weights are equal."""
    order = random.permutation(len(weights))
    marks = (np.arange(len(weights)) + random.uniform(0.01, 0.99)) / len(weights)
    return random.permutation(order[np.searchsorted(weights[order].cumsum(), marks)])
