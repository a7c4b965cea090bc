"""Random changes to a whole batch at once, on its device."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from bench.training.settings import TrainingParams


def augment(images: Tensor, params: TrainingParams) -> Tensor:
    """Each image gets its own flip, turn, shear, zoom and shift through one resampling, then its own brightness."""
    if not params.is_augmented:
        return images
    draws = torch.rand(10, len(images), device=images.device) * 2 - 1
    turn, shear, zoom_x, zoom_y, shift_x, shift_y, flip_x, flip_y, quarter, gain = draws
    angle = turn * math.radians(params.rotation)
    width, height = 1 + zoom_x * params.zoom, 1 + zoom_y * params.zoom
    if params.flips not in ("none", "vertical"):
        width = width.copysign(flip_x)
    if params.flips in ("vertical", "both", "all"):
        height = height.copysign(flip_y)
    # In the grid's units a true turn is skewed by the image's shape. A quarter turn is stretched to fill the frame.
    oblong = torch.full_like(angle, images.shape[-1] / images.shape[-2])
    if params.flips == "all":
        angle, oblong = angle + (quarter > 0) * (math.pi / 2), oblong.where(quarter <= 0, 1.0)
    slant = angle + shear * math.radians(params.shear)
    # The grid runs from -1 to 1, so a shift by a share of the image is twice that share.
    along_x = torch.stack([angle.cos() * width, angle.sin() * width * oblong], dim=1)
    along_y = torch.stack([-slant.sin() * height / oblong, slant.cos() * height], dim=1)
    origin = torch.stack([shift_x, shift_y], dim=1) * (2 * params.shift)

    grid = (torch.cat([along_x, along_y, origin], dim=1) @ _grid_basis(*images.shape[-2:], images.device)).view(
        len(images), *images.shape[-2:], 2
    )
    images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    if params.brightness:
        images.mul_((1 + gain * params.brightness).view(-1, 1, 1, 1)).clamp_(max=255)
    return images


@cache
def _grid_basis(height: int, width: int, device: torch.device) -> Tensor:
    """Makes all of a batch's grids one matrix product, many times quicker than `affine_grid`'s batch of them."""
    rows, columns = (torch.linspace(1 / n - 1, 1 - 1 / n, n, device=device) for n in (height, width))
    y, x = torch.cartesian_prod(rows, columns).T
    return torch.kron(torch.stack([x, y, torch.ones_like(x)]), torch.eye(2, device=device))
