"""The `pretrained` family: a timm backbone cut at some depth, then a ridge regression or dense layers."""

import re
from typing import Any, Literal, Self

from pydantic import Field

from bench.config.params import Blueprint, Extractor, Params, Shape
from bench.config.space import Space, Values, contains, every_value
from bench.families.family import Size, TrainedByLoop, Work, head_size
from bench.training.settings import AUGMENTATIONS, NetworkParams, TrainingParams

PASSES_TO_TRAIN = 8
"""A step in torch, in forward passes in ONNX Runtime."""
OF_THE_EXTRACTOR = {"family", "backbone", "conv_layers", "image_size", "aspect_ratio"}


class PretrainedParams(NetworkParams):
    refinement_field, naming_field, later_fields = "fine_tune", "backbone", frozenset({"conv_layers"})

    family: str = "pretrained"
    backbone: str = Field("", pattern=r"^[\w.-]*$")
    """A timm name. The pattern keeps out `hf-hub:` and `local-dir:`, by which a model folder could fetch things."""
    conv_layers: int = Field(0, ge=0, le=64)
    """The extractor's depth."""
    head: Literal["dense", "ridge"] = "dense"
    fine_tune: bool = False
    backbone_statistics: Literal["frozen", "learnt"] = "frozen"
    """Those of its BatchNorm layers, in fine-tuning. A high rate needs them learnt."""

    @classmethod
    def settable(cls, refining: bool = False) -> set[str]:
        """Cached features cannot be augmented, and fine-tuning keeps its trial's extractor and head."""
        kept = {*OF_THE_EXTRACTOR, "head"} - {"backbone"}
        return super().settable() - (kept if refining else {*AUGMENTATIONS, "backbone_statistics"})

    @property
    def architecture(self) -> str:
        parts = [f"depth {self.conv_layers}"] * (self.conv_layers > 0) + ["fine-tuned"] * self.fine_tune
        return self.named(self.backbone, *parts, *["ridge"] * self.is_closed_form)

    @property
    def shape(self) -> Shape:
        """A transformer would not see what is left over of its patches."""
        patch = re.search(r"patch([1-9]\d*)", self.backbone)
        return Shape.of(self.image_size, self.aspect_ratio, int(patch[1]) if patch else 4)

    @property
    def extractor(self) -> Extractor:
        return Extractor(self.backbone, self.shape, self.conv_layers)

    @property
    def is_closed_form(self) -> bool:
        return self.head == "ridge" and not self.fine_tune

    @property
    def dense_widths(self) -> list[int]:
        return [] if self.head == "ridge" else super().dense_widths

    @property
    def rounds(self) -> int:
        return 1 if self.is_closed_form else self.epochs

    def with_rounds(self, rounds: int) -> Self:
        return self if self.is_closed_form else super().with_rounds(rounds)

    @property
    def in_effect(self) -> dict[str, Any]:
        return self.model_dump(include={*OF_THE_EXTRACTOR, "head", "fine_tune"} if self.is_closed_form else None)


class Pretrained(TrainedByLoop):
    name, label, params, share = "pretrained", "pretrained", PretrainedParams, 0.08

    def size(self, blueprint: Blueprint, features: int) -> Size:
        params: Any = blueprint.params
        return head_size(params, features, blueprint.classes)

    def work(self, params: TrainingParams, size: Size, train: int, validation: int) -> Work:
        if params.is_refinement:
            return Work(backbone_passes=params.epochs * (PASSES_TO_TRAIN * train + 2 * validation))
        if params.is_closed_form:
            # A Gram matrix and its eigenvectors, then a pass over those for each penalty. A trial solves twice.
            solves = [(rows, min(rows, size.activations)) for rows in {train, train + validation}]
            multiplies = sum(4 * rows * rank * size.activations + 25 * rank**3 for rows, rank in solves)
            return Work(multiplies, sum(20 * rows * rank for rows, rank in solves), scorings=20 * len(solves))
        return super().work(params, size, train, validation)

    def builder(self) -> Any:
        from bench.families.pretrained.network import PretrainedBuilder

        return PretrainedBuilder()

    def backbones(self, space: Space) -> list[str]:
        return list(map(str, every_value(space.domains["backbone"])))

    def extractors(self, space: Space, backbone: str, stages: int) -> dict[Extractor, Values]:
        """A depth above the backbone's own is its own."""
        depths = {min(int(depth), stages) for depth in every_value(space.domains.get("conv_layers", (0,)))}
        choices: list[Values] = [
            {"backbone": backbone, "image_size": size, "aspect_ratio": ratio, "conv_layers": depth}
            for size in sorted(every_value(space.domains["image_size"]))
            for ratio in every_value(space.domains.get("aspect_ratio", (1.0,)))
            for depth in sorted(depths)
        ]
        return {PretrainedParams.model_validate(values).extractor: values for values in choices}

    def choosing(self, params: Params) -> Values:
        return params.model_dump(include=OF_THE_EXTRACTOR)

    def closed_form(self, space: Space, chosen: Values) -> Params | None:
        """Not in a file that asks for hidden layers, unless it names this head too."""
        wants_layers = "head" not in space.stated and not contains(space.domains["dense_layers"], 0)
        is_allowed = contains(space.domains.get("head", ()), "ridge") and not wants_layers
        return PretrainedParams.model_validate(chosen | {"head": "ridge"}) if is_allowed else None

    def fixed_in_samples(self, space: Space) -> Values:
        return {"head": "dense"}

    def refined(self, space: Space, changes: Values, trial: Params, rival: Params | None) -> Params | None:
        """A backbone gets the entries that name it, or if there are none, those that name no other."""
        flips = rival.model_dump(include={"flips"}) if rival else {}
        frozen = space.snap({}) | {"dense_layers": 0, "dropout": 0.0} | trial.in_effect
        named = [entry.get("backbone") for entry in space.refinements]
        is_meant = changes.get("backbone") == (frozen["backbone"] if frozen["backbone"] in named else None)
        return Params.of(frozen | flips | changes | {"fine_tune": True}) if is_meant else None

    def gains_from_more_rounds(self, params: TrainingParams) -> bool:
        return params.is_refinement and super().gains_from_more_rounds(params)
