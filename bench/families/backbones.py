"""Published timm backbones as feature extractors, for any family."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bench.config.params import Extractor, Shape
from bench.families import one_dnn
from bench.families.network import Network, Standardise

MOST_STAGES_OF_A_PYRAMID = 6
"""timm lists a convolutional network's stages, one a resolution, but every block of a plain transformer."""


class Backbone(nn.Module):
    """A timm model as a map of features. Grey images are widened to three channels by the standardising."""

    def __init__(self, name: str, shape: Shape | None, weights: dict[str, Tensor] | None) -> None:
        """Without a `shape`, it takes any."""
        super().__init__()
        import timm

        options: dict[str, Any] = {"num_classes": 0}
        if weights is not None:
            options |= {"pretrained": True, "pretrained_cfg_overlay": {"state_dict": weights}}
        if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            options |= {"img_size": tuple(shape)} if shape else {"dynamic_img_size": True}
        model: Any = timm.create_model(name, **options)
        self.model: Any = model
        for layer in self.model.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = one_dnn.Linear
        config: Any = self.model.pretrained_cfg
        self.scale = Standardise.channels([255 * x for x in config["mean"]], [255 * x for x in config["std"]])
        self.stages = len(model.feature_info) if hasattr(model, "prune_intermediate_layers") else 0
        self.depth = 0
        self.learns_statistics = False
        """If not, fine-tuning keeps BatchNorm's published ones, on which the head was fitted."""
        self.last_map = nn.Identity()
        """Once it is cut, its last stage's output passes through here, for heat maps."""

    def cut(self, depth: int) -> Backbone:
        if depth > self.stages:
            raise RuntimeError(f"It has only {self.stages} stages.")
        if depth:
            self.model.prune_intermediate_layers([depth - 1], prune_norm=False, prune_head=True)
        self.depth = depth
        return self

    def train(self, mode: bool = True) -> Backbone:
        return super().train(mode and self.learns_statistics)

    def forward(self, images: Tensor) -> Tensor:
        return self.at_depths(images, [self.depth])[0][:, :, None, None] if self.depth else self._whole(images)

    def at_depths(self, images: Tensor, depths: Sequence[int]) -> list[Tensor]:
        """The features that it would give if cut at each, from one pass."""
        taken = sorted({stage for depth in depths for stage in self._tapped(depth)})
        summaries = dict(zip(taken, self._summaries(images, taken), strict=True))
        return [torch.cat([summaries[stage] for stage in self._tapped(depth)], dim=1) for depth in depths]

    def _tapped(self, depth: int) -> list[int]:
        """The last stage knows objects, and has forgotten the textures by which defects and strokes differ."""
        earlier = depth - 1 - max(1, depth // 3)
        return [depth - 1, earlier] if earlier >= 0 else [depth - 1]

    def _summaries(self, images: Tensor, stages: list[int]) -> list[Tensor]:
        has_tokens = bool(getattr(self.model, "num_prefix_tokens", 0))
        options = {"return_prefix_tokens": True} if has_tokens else {}
        outputs = self.model.forward_intermediates(
            self.scale(images), indices=stages, norm=True, stop_early=True, intermediates_only=True, **options
        )
        summaries = []
        for stage, output in zip(stages, outputs, strict=True):
            maps = output[0] if has_tokens else output
            maps = self.last_map(maps) if stage == self.depth - 1 else maps
            class_token = [output[1][:, 0].float()] if has_tokens else []
            summaries.append(torch.cat([_mean_and_spread(maps).flatten(1), *class_token], dim=1))
        return summaries

    def _whole(self, images: Tensor) -> Tensor:
        if not hasattr(self.model, "forward_intermediates"):
            return self._as_map(self.model.forward_features(self.scale(images)))
        stages = len(self.model.feature_info)
        taken = [2 * stages // 3 - 1] if stages > MOST_STAGES_OF_A_PYRAMID else [-3, -2]
        output, middles = self.model.forward_intermediates(self.scale(images), indices=taken, norm=True)
        last = self._as_map(output)
        textures = torch.cat([_mean_and_spread(middle) for middle in middles], dim=1)
        return torch.cat([last.float(), textures.expand(-1, -1, *last.shape[2:])], dim=1)

    def _as_map(self, output: Tensor) -> Tensor:
        if output.dim() == 4:
            return output.permute(0, 3, 1, 2) if getattr(self.model, "output_fmt", "") == "NHWC" else output
        # A transformer's class token knows the object and its patches the texture, so each patch carries both.
        prefix = self.model.num_prefix_tokens
        patches = output[:, prefix:]
        if prefix:
            patches = torch.cat([patches, output[:, :1].expand_as(patches)], dim=2)
        return patches.transpose(1, 2).unflatten(2, self.model.patch_embed.grid_size)


class AtDepths(nn.Module):
    """Images to the features of several depths, side by side."""

    def __init__(self, backbone: Backbone, depths: Sequence[int]) -> None:
        super().__init__()
        self.backbone, self._depths = backbone, depths

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat(self.backbone.at_depths(images, self._depths), dim=1)


def _mean_and_spread(maps: Tensor) -> Tensor:
    """Over positions. A small defect hardly moves a channel's mean, but it shows in the spread."""
    mean = maps.float().mean(dim=(2, 3), keepdim=True)
    deviations = maps - mean
    variance = (deviations * deviations).mean(dim=(2, 3), keepdim=True)
    return torch.cat([mean, (variance + 1e-6).sqrt()], dim=1)


def build_extractor(extractor: Extractor, weights: dict[str, Tensor] | None = None) -> Network:
    """A network without a head, whose output is the features. `weights` is the backbone's published checkpoint."""
    return without_head(Backbone(extractor.backbone, extractor.shape, weights).cut(extractor.depth))


def without_head(backbone: Backbone) -> Network:
    return Network(backbone, nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), nn.Sequential()).eval()


def licence(name: str) -> str | None:
    import timm

    return timm.get_pretrained_cfg_value(name, "license")


def hub_file(name: str) -> tuple[str, str, str | None] | None:
    """The repository, the safetensors file and the revision at which timm itself would look for the weights."""
    from timm.models import get_pretrained_cfg

    try:
        config = get_pretrained_cfg(name)
    except RuntimeError:  # An unknown tag.
        return None
    if not (config and config.hf_hub_id):
        return None
    repository, _, revision = config.hf_hub_id.partition("@")
    file = (config.hf_hub_filename or "pytorch_model.bin").replace("pytorch_model.bin", "model.safetensors")
    return repository, file, revision or None
