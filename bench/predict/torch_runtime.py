"""A model folder's weights as a torch network."""

import threading
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench.families import FAMILIES
from bench.families.backbones import build_extractor
from bench.families.family import MAX_PARAMETERS
from bench.store.model_folder import DESCRIPTION_FILE, WEIGHTS_FILE, ModelDescription
from bench.store.weights import read_weights
from bench.system.errors import UserError
from bench.training.batches import as_images
from bench.training.device import Device


class Classifier(nn.Module):
    """Decoded pixels (uint8, N×H×W×C) to calibrated probabilities. This is also the graph that ONNX gets."""

    def __init__(self, folder: Path, description: ModelDescription) -> None:
        super().__init__()
        blueprint, extractor = description.blueprint, description.blueprint.params.extractor
        family = FAMILIES[blueprint.params.family]
        # A lower bound: a backbone and the width of its features are timm's to choose.
        if family.size(blueprint, 1).parameters > MAX_PARAMETERS:
            raise UserError(
                f"{folder / DESCRIPTION_FILE} describes over {MAX_PARAMETERS:,} parameters: export the model again."
            )
        weights = {name: torch.from_numpy(values) for name, values in read_weights(folder).items()}
        try:
            # Fresh weights draw random numbers, and loading a model must not move the caller's seed.
            with torch.random.fork_rng(devices=[]):
                self.network = family.builder().whole(blueprint, extractor and build_extractor(extractor))
            self.network.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(
                f"{folder / WEIGHTS_FILE} is of another network than {DESCRIPTION_FILE} describes: "
                "export the model again."
            ) from error
        self.temperature, self.layout = description.temperature, torch.preserve_format
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.softmax(self.network(as_images(pixels, self.layout)) / self.temperature, dim=1)


class TorchRuntime:
    def __init__(self, folder: Path, description: ModelDescription, device: str) -> None:
        self._device = Device.choose(device).exact
        self._classifier = Classifier(folder, description).to(self._device.where)
        self._classifier.layout = self._device.layout
        self.batch_pixels = (8 if self._device.where.type == "cpu" else 64) * 224 * 224
        # torch spreads one batch over the whole device, so batches take turns.
        self._turn = threading.Lock()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        with self._turn, torch.inference_mode(), self._device.autocast():
            return self._classifier(torch.from_numpy(pixels).to(self._device.where)).cpu().numpy()
