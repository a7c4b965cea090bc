"""Where a network found its evidence: Grad-CAM (Selvaraju et al., 2017)."""

import numpy as np
import torch

from bench.export.torch_runtime import Classifier
from bench.models.network import as_images


def heat_map(classifier: Classifier, pixels: np.ndarray, chosen: int) -> np.ndarray:
    """The evidence for the `chosen` class in one decoded image, from 0 to 1, on the grid of the network's last map."""
    network = classifier.network
    maps = network.body(as_images(torch.from_numpy(pixels[None]))).requires_grad_()
    features = network.pool(maps)
    logits = network.head(features)[0]
    # What raises every logit alike is evidence for no class.
    (gradient,) = torch.autograd.grad(logits[chosen] - logits.mean(), maps)
    # A flattened head weighs each position on its own, which the usual average over positions would erase.
    if features.numel() != maps.numel():
        gradient = gradient.mean(dim=(2, 3), keepdim=True)
    evidence = (gradient * maps.detach()).sum(dim=1)[0]
    # Evidence that is the same everywhere, such as a transformer's class token, points at nothing.
    evidence = (evidence - evidence.median()).relu()
    return (evidence / evidence.max().clamp(min=1e-12)).numpy()
