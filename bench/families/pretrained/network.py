"""A `pretrained` network's head, and its fine-tuning."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from bench.config.params import Blueprint, Params
from bench.families.network import Builder, Network, Standardise, dense_head
from bench.stats.metrics import score_logits
from bench.stats.ridge import Ridge, fit_ridge
from bench.store.records import Epoch
from bench.system.array_file import RowSource
from bench.training.device import Device
from bench.training.task import Fitted, Rows, Task

MOST_IMAGES_FOR_SCALING = 10_000
# Fine-tuning under an untrained head would wreck the features (Kumar et al., 2022, arXiv:2202.10054).
HEAD_WARM_UP = {"learning_rate": 0.002, "epochs": 25, "batch_size": 64, "schedule": "one_cycle"}


class PretrainedBuilder(Builder):
    def head(self, blueprint: Blueprint, features: int) -> nn.Sequential:
        """Its first layer standardises the features."""
        head = nn.Sequential(Standardise(torch.zeros(features), torch.ones(features)), *dense_head(blueprint, features))
        # With more features than images, training would never undo a random start in the directions that it cannot see.
        for parameter in head[-1].parameters():
            nn.init.zeros_(parameter)
        return head

    def start_on_features(
        self, blueprint: Blueprint, features: RowSource, task: Task, device: Device, extractor: Callable[[], Network]
    ) -> nn.Module:
        head = self.head(blueprint, features.shape[1])
        some = torch.from_numpy(features[task.train.rows[:: math.ceil(len(task.train.rows) / MOST_IMAGES_FOR_SCALING)]])
        deviation = some.std(dim=0, correction=0)
        # A feature that hardly varies in training must not be blown up.
        head[0].load_state_dict({"mean": some.mean(dim=0), "deviation": (deviation + deviation.mean() + 1e-6) / 2})
        params: Any = blueprint.params
        if not params.is_refinement:
            return head
        frozen = Params.of(params.model_dump() | HEAD_WARM_UP | {"fine_tune": False})
        self.fit(head, frozen, features, replace(task, validation=None, paced=False), device.exact, lambda epoch: None)
        network: Any = extractor()
        network.head, network.body.learns_statistics = head, params.backbone_statistics == "learnt"
        return network

    def fit(
        self,
        model: nn.Module,
        params: Any,
        inputs: RowSource,
        task: Task,
        device: Device,
        report: Callable[[Epoch], None],
    ) -> Fitted:
        if params.is_closed_form:
            return _solve(model, inputs, task)
        return super().fit(model, params, inputs, task, device, report)


@torch.no_grad()
def _solve(head: Any, features: RowSource, task: Task) -> Fitted:
    """A trial is scored on the training and validation images together, with each group left out in turn."""
    began, output = time.perf_counter(), head.eval()[-1]

    def solved(*parts: Rows) -> tuple[Ridge, np.ndarray]:
        rows, labels, groups = map(
            np.concatenate, zip(*((p.rows, p.labels, p.group_of_each) for p in parts), strict=True)
        )
        scaled = head[0](torch.from_numpy(features[rows])).numpy()
        return fit_ridge(scaled, labels, groups, output.out_features, task.balance), labels

    ridge, _ = solved(task.train)
    output.load_state_dict({"weight": torch.from_numpy(ridge.weight), "bias": torch.from_numpy(ridge.bias)})
    fitted = Fitted(images_seen=len(task.train.rows))
    if task.validation:
        fitted.logits = head(torch.from_numpy(features[task.validation.rows])).numpy()
        logits, labels = fitted.logits, task.validation.labels
        if task.watched:
            ridge, labels = solved(task.train, task.validation)
            logits = ridge.left_out
        fitted.scores = score_logits(logits, labels, task.score_balance, task.positive)
    fitted.seconds = time.perf_counter() - began
    return fitted
