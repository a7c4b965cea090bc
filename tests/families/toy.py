"""A family unlike the shipped ones: several parts, fitted in closed form, on an input twice as wide as it is high."""

import time

import torch
from torch import nn

from bench.config.params import Params, Shape
from bench.families import register
from bench.families.family import Family, Size, Work
from bench.families.network import Builder, Network
from bench.stats.metrics import score_logits
from bench.training.batches import Batches, outputs
from bench.training.task import Fitted


class ToyParams(Params):
    family: str = "toy"
    parts: int = 1
    ridge: float = 1.0

    @property
    def architecture(self):
        return f"toy of {self.parts} at {self.shape}"

    @property
    def shape(self):
        return Shape(self.image_size, 2 * self.image_size)


class Edges(nn.Module):
    def forward(self, images):
        grey = images.mean(dim=1, keepdim=True) / 255
        here = grey[:, :, 1:, 2:]
        return torch.cat([here - grey[:, :, :-1, 2:], here - grey[:, :, 1:, :-2]], dim=1).abs()


class Committee(nn.ModuleList):
    def forward(self, features):
        return sum(part(features) for part in self) / len(self)


class ToyBuilder(Builder):
    def build(self, blueprint):
        parts = Committee(nn.Linear(2, blueprint.classes) for _ in range(blueprint.params.parts))
        return Network(Edges(), nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), nn.Sequential(parts))

    def fit(self, model, params, inputs, task, device, report):
        """Each part is a ridge regression on its share of the images."""
        assert inputs.shape[1:3] == params.shape
        began, [parts] = time.perf_counter(), device.place(model).head
        features = outputs(
            nn.Sequential(model.body, model.pool), Batches(inputs, task.train.rows, device), device.exact
        )
        features = nn.functional.pad(torch.from_numpy(features), (0, 1), value=1)
        targets = 8.0 * nn.functional.one_hot(torch.from_numpy(task.train.labels).long(), parts[0].out_features)
        for number, part in enumerate(parts):
            x, y = features[number :: len(parts)], targets[number :: len(parts)]
            solved = torch.linalg.solve(x.T @ x + params.ridge * torch.eye(3), x.T @ y)
            part.load_state_dict({"weight": solved[:2].T, "bias": solved[2]})
        fitted = Fitted(images_seen=len(features), seconds=time.perf_counter() - began)
        if task.validation:
            fitted.logits = outputs(model, Batches(inputs, task.validation.rows, device), device.exact)
            fitted.scores = score_logits(fitted.logits, task.validation.labels, task.score_balance, task.positive)
        return fitted


class Toy(Family):
    name, label, params = "toy", "by regression", ToyParams

    def size(self, blueprint, features):
        weights = 3 * blueprint.classes * blueprint.params.parts
        return Size(weights, weights, 2 * blueprint.params.image_size**2, 1)

    def work(self, params, size, train, validation):
        return Work(activations=(train + validation) * size.activations, scorings=1)

    def builder(self):
        return ToyBuilder()


register(Toy())
