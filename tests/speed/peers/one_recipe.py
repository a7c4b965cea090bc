"""Yardstick: no search at all. One sensible network, trained once on one core for the time given.

Runs in the project's environment.

    python one_recipe.py DATA --seconds 25                 # from scratch
    python one_recipe.py DATA --seconds 25 --stages 4      # the first stages of a pretrained MobileNetV3, fine-tuned

DATA holds train/ and test/, a folder per class. The last line printed is JSON.
"""

import argparse
import ctypes
import json
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

BATCH = 32


class MeanAndMax(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1)


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (K. Jordan, 2024), for filters that BatchNorm follows, so their norm can be fixed."""

    def __init__(self, filters: list[nn.Parameter], lr: float) -> None:
        super().__init__(filters, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:
        for weight in self.param_groups[0]["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).mul_(0.8).add_(weight.grad)
            update = weight.grad.add(momentum, alpha=0.8).reshape(len(weight), -1)
            update = update / (update.norm() + 1e-7)
            for _ in range(3):
                gram = update @ update.T
                update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
            weight.mul_(len(weight) ** 0.5 / weight.norm())
            weight.sub_(update.view(weight.shape), alpha=self.param_groups[0]["lr"])


def read(folder: Path, classes: list[str], size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    files = sorted(folder.glob("*/*"))
    pixels = np.stack([np.asarray(Image.open(f).convert("RGB").resize(size, reducing_gap=3.0)) for f in files])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.tensor([classes.index(f.parent.name) for f in files])


def augment(images: Tensor, flips: bool) -> Tensor:
    turn, zoom_x, zoom_y, shift_x, shift_y, flip_x, flip_y, gain = torch.rand(8, len(images)) * 2 - 1
    angle, width, height = 0.2 * turn, 1 + 0.12 * zoom_x, 1 + 0.12 * zoom_y
    if flips:
        width, height = width.copysign(flip_x), height.copysign(flip_y)
    rows = [
        angle.cos() * width,
        -angle.sin() * height,
        0.16 * shift_x,
        angle.sin() * width,
        angle.cos() * height,
        0.16 * shift_y,
    ]
    grid = functional.affine_grid(torch.stack(rows, dim=1).view(-1, 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False) * (
        1 + 0.2 * gain.view(-1, 1, 1, 1)
    )


def scaled(images: Tensor) -> Tensor:
    return ((images - 114.0) / 58).contiguous(memory_format=torch.channels_last)


def from_scratch(classes: int, muon: bool) -> tuple[nn.Module, list[torch.optim.Optimizer]]:
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64), (64, 128)):
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [conv, nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(outputs, momentum=0.25), nn.ReLU()]
    model = nn.Sequential(*layers, MeanAndMax(), nn.Linear(256, classes)).to(memory_format=torch.channels_last)
    if not muon:
        return model, [torch.optim.AdamW(model.parameters(), 5e-3, weight_decay=0.05, fused=True)]
    filters, rest = ([p for p in model.parameters() if (p.dim() == 4) == wanted] for wanted in (True, False))
    return model, [Muon(filters, 0.1), torch.optim.AdamW(rest, 5e-3, fused=True)]


def cut_backbone(classes: int, stages: int) -> tuple[nn.Module, list[torch.optim.Optimizer]]:
    import timm

    whole = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True)
    body = nn.Sequential(whole.conv_stem, whole.bn1, *whole.blocks[:stages]).eval()
    width = 2 * body(torch.zeros(1, 3, 64, 64)).shape[1]
    head = nn.Sequential(MeanAndMax(), nn.BatchNorm1d(width), nn.Linear(width, classes))
    model = nn.Sequential(body, head).to(memory_format=torch.channels_last)
    groups = [{"params": body.parameters(), "lr": 1.5e-3}, {"params": head.parameters(), "lr": 1e-2}]
    return model, [torch.optim.AdamW(groups, weight_decay=0.02, fused=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=float, required=True, help="of training; reading and testing are extra")
    parser.add_argument("--test", type=Path, help="score the model here, not on DATA/test")
    parser.add_argument("--stages", type=int, default=0)
    parser.add_argument(
        "--size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"), help="default: 64, or 112 with --stages"
    )
    parser.add_argument("--adamw", action="store_true", help="from scratch without Muon")
    parser.add_argument("--no-flips", action="store_true", help="for digits and letters")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    for threshold in (-1, -3):  # glibc keeps large blocks
        ctypes.CDLL("libc.so.6").mallopt(threshold, 1 << 30)
    torch.set_num_threads(1)
    torch.manual_seed(args.seed)
    classes = sorted(folder.name for folder in (args.data / "train").iterdir())
    size = tuple(args.size or [112 if args.stages else 64] * 2)
    images, labels = read(args.data / "train", classes, size)
    model, optimisers = (
        cut_backbone(len(classes), args.stages) if args.stages else from_scratch(len(classes), not args.adamw)
    )
    peaks = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]
    chances = labels.bincount().rsqrt()[labels]

    model.train()
    start, steps = time.perf_counter(), 0
    while (progress := (time.perf_counter() - start) / args.seconds) < 1:
        for group, peak in peaks:
            group["lr"] = peak * min(progress / 0.15 + 0.05, (1 - progress) / 0.85)
        rows = torch.multinomial(chances, min(BATCH, len(labels)))
        logits = model(scaled(augment(images[rows].float(), not args.no_flips)))
        functional.cross_entropy(logits, labels[rows], label_smoothing=0.1).backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        steps += 1

    images, labels = read(args.test or args.data / "test", classes, size)
    with torch.no_grad():
        errors = int(
            (torch.cat([model.eval()(scaled(part)).argmax(1) for part in images.split(BATCH)]) != labels).sum()
        )
    print(
        json.dumps({"errors": errors, "images": len(labels), "test_accuracy": 1 - errors / len(labels), "steps": steps})
    )


if __name__ == "__main__":
    main()
