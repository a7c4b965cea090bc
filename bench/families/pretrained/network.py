"""A `pretrained` network's head, and its fine-tuning."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import nn

from bench.config.params import Blueprint, Params
from bench.families.network import Builder, Network, Standardise, dense_head
from bench.system.array_file import RowSource
from bench.training.device import Device
from bench.training.loop import train
from bench.training.task import Task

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
        if not blueprint.params.is_refinement:
            return head
        warm_up = replace(task, validation=None, paced=False)
        train(head, Params.of(blueprint.params.model_dump() | HEAD_WARM_UP), features, warm_up, device.exact)
        network = extractor()
        network.head = head
        return network
