"""The `cnn` family: conv layers, then dense layers, trained from scratch."""

from torch import nn

from bench.models.blueprint import Blueprint, plan_convs
from bench.models.network import Network, Standardise, dense_head
from bench.models.one_dnn import ConvStack

# A short training gives BatchNorm few steps: at torch's 0.1 its statistics lag, and good trials look bad.
NORM_MOMENTUM = 0.25


def build(blueprint: Blueprint) -> Network:
    params = blueprint.params
    normalised = params.normalisation == "batch"
    convs, features = plan_convs(params, blueprint.channels)
    layers: list[nn.Module] = [_input_scaling(blueprint)]
    for conv in convs:
        layers.append(nn.Conv2d(conv.inputs, conv.outputs, 3, padding=conv.padding, bias=not normalised))
        # Max pooling commutes with the ReLU, and first leaves it a quarter of the work.
        if conv.pooled:
            layers.append(nn.MaxPool2d(2, ceil_mode=params.padding == "same"))
        if normalised:
            layers.append(nn.BatchNorm2d(conv.outputs, momentum=NORM_MOMENTUM))
        layers.append(nn.ReLU(inplace=True))

    pool = nn.Sequential(nn.Flatten())
    if convs and params.pooling_head != "flatten":
        pool.insert(0, nn.AdaptiveMaxPool2d(1) if params.pooling_head == "max" else nn.AdaptiveAvgPool2d(1))
    network = Network(ConvStack(*layers), pool, dense_head(blueprint, features))
    if params.initialisation == "glorot":
        network.apply(_glorot)
    return network


def _input_scaling(blueprint: Blueprint) -> Standardise:
    if blueprint.params.input_scaling == "standardise":
        return Standardise.channels(blueprint.mean, blueprint.deviation)
    return Standardise.channels([0.0], [255.0 if blueprint.params.input_scaling == "unit" else 1.0])


def _glorot(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.Linear):
        nn.init.xavier_uniform_(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
