"""Published timm backbones as feature extractors, for any family."""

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

    def __init__(self, name: str, shape: Shape, weights: dict[str, Tensor] | None) -> None:
        super().__init__()
        import timm

        options: dict[str, Any] = {"num_classes": 0}
        if weights is not None:
            options |= {"pretrained": True, "pretrained_cfg_overlay": {"state_dict": weights}}
        if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
            options["img_size"] = tuple(shape)
        self.model: Any = timm.create_model(name, **options)
        for layer in self.model.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = one_dnn.Linear
        config: Any = self.model.pretrained_cfg
        self.scale = Standardise.channels([255 * x for x in config["mean"]], [255 * x for x in config["std"]])

    def train(self, mode: bool = True) -> Backbone:
        # Fine-tuning keeps the published BatchNorm statistics, on which the head was trained.
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        if not hasattr(self.model, "forward_intermediates"):
            return self._as_map(self.model.forward_features(self.scale(images)))
        # The last layer knows objects, and has forgotten the textures by which defects and strokes differ.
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


def _mean_and_spread(maps: Tensor) -> Tensor:
    """Over positions. A small defect hardly moves a channel's mean, but it shows in the spread."""
    mean = maps.float().mean(dim=(2, 3), keepdim=True)
    variance = (maps - mean).square().mean(dim=(2, 3), keepdim=True)
    return torch.cat([mean, (variance + 1e-6).sqrt()], dim=1)


def build_extractor(extractor: Extractor, weights: dict[str, Tensor] | None = None) -> Network:
    """A network without a head, whose output is the features. `weights` is the backbone's published checkpoint."""
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return Network(Backbone(*extractor, weights), pool, nn.Sequential()).eval()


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
