"""Layers that reach oneDNN's kernels on x86 where torch's default path does not. The results are the same."""

import platform

import torch
from torch import Tensor, nn
from torch.nn import functional

IS_AVAILABLE = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
CHANNEL_BLOCK = 16
"""oneDNN pads channels to this, which wastes what it gains on a narrower layer."""
MIN_ACTIVATIONS = 2**19


def _applies(values: Tensor) -> bool:
    return IS_AVAILABLE and values.is_cpu and not torch.jit.is_tracing()  # type: ignore[attr-defined]


class ConvStack(nn.Sequential):
    """Input scaling, then conv layers. Large activations stay in oneDNN's own layout from the first to the last.

    torch's max pooling writes an 8-byte index for each output and costs as much as the convolution before it.
    """

    def forward(self, images: Tensor) -> Tensor:
        scaling, *layers = self
        width = layers[0].out_channels if layers and _applies(images) and not layers[0]._forward_pre_hooks else 0
        assert isinstance(width, int)
        if width < CHANNEL_BLOCK or width * images[:, 0].numel() < MIN_ACTIVATIONS:
            return super().forward(images)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else images.dtype
        with torch.autocast("cpu", enabled=False):
            values = scaling(images).to(dtype).to_mkldnn()
            for layer in layers:
                if isinstance(layer, nn.Conv2d):
                    # `conv2d` refuses bfloat16 in this layout.
                    weight = layer.weight.to(dtype).contiguous()
                    bias = None if layer.bias is None else layer.bias.to(dtype)
                    values = torch.mkldnn_convolution(values, weight, bias, layer.padding, (1, 1), (1, 1), 1)  # type: ignore[arg-type]
                else:
                    values = functional.relu(values) if isinstance(layer, nn.ReLU) else layer(values)
            return values.to_dense()


class Linear(nn.Linear):
    """torch gives float32 products to MKL, which on AMD processors runs at half the speed of oneDNN."""

    def forward(self, values: Tensor) -> Tensor:
        is_exact_inference = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        if _applies(values) and is_exact_inference and values.dtype == torch.float32:
            return super().forward(values.to_mkldnn()).to_dense()
        return super().forward(values)
