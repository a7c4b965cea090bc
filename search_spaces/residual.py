"""A small residual network (He et al., 2015, arXiv:1512.03385), as an example for the `custom` family."""

from torch import Tensor, nn


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(conv(width, width, kernel), nn.ReLU(), conv(width, width, kernel))

    def forward(self, maps: Tensor) -> Tensor:
        return (maps + self.branch(maps)).relu()


def build(channels: int, classes: int, conv_layers: int, layer_size: int, kernel: int = 3) -> nn.Module:
    """It gets only the keywords that it names, and its module gets standardised images."""
    layers: list[nn.Module] = []
    for stage in range(conv_layers):
        width = layer_size * 2**stage
        layers += [conv(channels, width, 3, stride=2), nn.ReLU(), Block(width, kernel)]
        channels = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))
