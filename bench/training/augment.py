"""Random changes to a whole batch at once, on its device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from bench.training.settings import NetworkParams


def augment(images: Tensor, params: NetworkParams) -> Tensor:
    """Each image gets its own flip, turn, shear, zoom and shift through one resampling, then its own brightness."""
    if not params.is_augmented:
        return images
    draws = torch.rand(10, len(images), device=images.device) * 2 - 1
    turn, shear, zoom_x, zoom_y, shift_x, shift_y, flip_x, flip_y, quarter, gain = draws
    angle = turn * math.radians(params.rotation)
    width, height = 1 + zoom_x * params.zoom, 1 + zoom_y * params.zoom
    if params.flips != "none":
        width = width.copysign(flip_x)
    if params.flips in ("both", "all"):
        height = height.copysign(flip_y)
    if params.flips == "all":
        angle = angle + (quarter > 0) * (math.pi / 2) * (images.shape[-2] == images.shape[-1])
    slant = angle + shear * math.radians(params.shear)
    # The grid runs from -1 to 1, so a shift by a share of the image is twice that share.
    along_x = torch.stack([angle.cos() * width, angle.sin() * width], dim=1)
    along_y = torch.stack([-slant.sin() * height, slant.cos() * height], dim=1)
    origin = torch.stack([shift_x, shift_y], dim=1) * (2 * params.shift)

    # Two broadcast sums are several times quicker than `affine_grid`'s matrix product.
    rows, columns = (torch.linspace(1 / n - 1, 1 - 1 / n, n, device=images.device) for n in images.shape[-2:])
    across = (columns[:, None] * along_x[:, None] + origin[:, None]).flatten(1)
    down = (rows[:, None] * along_y[:, None]).repeat(1, 1, len(columns))
    grid = (down + across[:, None]).view(-1, len(rows), len(columns), 2)
    images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    if params.brightness:
        images.mul_((1 + gain * params.brightness).view(-1, 1, 1, 1)).clamp_(max=255)
    return images
