"""What it takes to build a network, and what it will cost, known without importing torch."""

from dataclasses import dataclass
from itertools import pairwise

from bench.params import Frozen, Params

MAX_PARAMETERS = 500_000_000


class Blueprint(Frozen):
    params: Params
    channels: int
    classes: int
    mean: list[float]
    deviation: list[float]
    """Of the training images, on the 0 to 255 scale, as is `mean`."""


@dataclass(frozen=True)
class Conv:
    inputs: int
    outputs: int
    padding: int
    side: int
    """Of its output, before pooling."""
    pooled: bool


@dataclass(frozen=True)
class Size:
    """Counts for one image's forward pass."""

    parameters: int
    multiplies: int
    activations: int
    layers: int

    def __add__(self, other: "Size") -> "Size":
        return Size(
            self.parameters + other.parameters,
            self.multiplies + other.multiplies,
            self.activations + other.activations,
            self.layers + other.layers,
        )


def plan_convs(params: Params, channels: int) -> tuple[list[Conv], int]:
    """The convolutions of a `cnn` and the features that they leave. Any depth fits any image size."""
    convs, side = [], params.image_size
    for width in params.conv_widths:
        for repeat in range(params.convs_per_layer):
            padding = int(params.padding == "same" or side < 3)
            side += 2 * padding - 2
            # Pooling after the layer's first convolution makes its others four times cheaper.
            pooled = repeat == 0 and side > 2
            convs.append(Conv(channels, width, padding, side, pooled))
            if pooled:
                side = (side + 1) // 2 if params.padding == "same" else side // 2
            channels = width
    return convs, channels * side * side if params.pooling_head == "flatten" or not convs else channels


def head_size(params: Params, features: int, classes: int) -> Size:
    widths = [features, *params.dense_widths, classes]
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    normalised = 2 * sum(params.dense_widths) * (params.normalisation == "batch")
    return Size(weights + sum(widths[1:]) + normalised, weights, sum(widths), len(widths) - 1)


def cnn_size(params: Params, channels: int, classes: int) -> Size:
    convs, features = plan_convs(params, channels)
    size = head_size(params, features, classes) + Size(0, 0, channels * params.image_size**2, 0)
    for conv in convs:
        weights = 9 * conv.inputs * conv.outputs
        per_channel = 2 if params.normalisation == "batch" else 1
        size += Size(weights + per_channel * conv.outputs, weights * conv.side**2, conv.outputs * conv.side**2, 1)
    return size


def chosen_parameters(blueprint: Blueprint) -> int:
    """A lower bound that needs no network built: a backbone and the width of its features are timm's to choose."""
    params = blueprint.params
    if params.family == "cnn":
        return cnn_size(params, blueprint.channels, blueprint.classes).parameters
    return head_size(params, 1, blueprint.classes).parameters
