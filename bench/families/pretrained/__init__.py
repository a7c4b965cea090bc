"""The `pretrained` family: a timm backbone, then dense layers."""

from typing import Any

from pydantic import Field

from bench.config.params import Blueprint, Extractor, Params
from bench.config.space import Space, Values, ends_or_choices
from bench.families.family import FORWARD_SHARE, Size, TrainedByLoop, Work, head_size
from bench.training.settings import AUGMENTATIONS, NetworkParams


class PretrainedParams(NetworkParams):
    refinement_field, naming_field = "fine_tune", "backbone"

    family: str = "pretrained"
    backbone: str = Field("", pattern=r"^[\w.-]*$")
    """A timm name. The pattern keeps out `hf-hub:` and `local-dir:`, by which a model folder could fetch things."""
    fine_tune: bool = False

    @classmethod
    def settable(cls, refining: bool = False) -> set[str]:
        """Cached features cannot be augmented, and fine-tuning keeps its trial's extractor."""
        return super().settable() - ({"backbone", "image_size"} if refining else AUGMENTATIONS)

    @property
    def architecture(self) -> str:
        return self.named(self.backbone, *["fine-tuned"] * self.fine_tune)

    @property
    def extractor(self) -> Extractor:
        return Extractor(self.backbone, self.shape)


class Pretrained(TrainedByLoop):
    name, label, params, share = "pretrained", "pretrained", PretrainedParams, 0.15

    def size(self, blueprint: Blueprint, features: int) -> Size:
        params: Any = blueprint.params
        return head_size(params, features, blueprint.classes)

    def work(self, params: NetworkParams, size: Size, train: int, validation: int) -> Work:
        if params.is_refinement:
            return Work(backbone_passes=params.epochs * (1.2 * train / FORWARD_SHARE + validation))
        return super().work(params, size, train, validation)

    def builder(self) -> Any:
        from bench.families.pretrained.network import PretrainedBuilder

        return PretrainedBuilder()

    def extractors(self, space: Space) -> dict[Extractor, Values]:
        names, sizes = (ends_or_choices(space.domains[name]) for name in ("backbone", "image_size"))
        choices: list[Values] = [{"backbone": name, "image_size": size} for name in names for size in sorted(sizes)]
        return {PretrainedParams.model_validate(values).extractor: values for values in choices}

    def refinements(self, space: Space, best: Params, rival: Params | None) -> list[Params]:
        flips = rival.model_dump(include={"flips"}) if rival else {}
        return [Params.of(best.model_dump() | flips | changes | {"fine_tune": True}) for changes in space.refinements]
