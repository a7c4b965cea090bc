"""A model folder's weights as a torch network."""

import threading
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bench.families import FAMILIES
from bench.families.backbones import build_extractor
from bench.families.family import MAX_PARAMETERS
from bench.families.network import Network
from bench.predict.runtime import Answers, Runtime
from bench.stats.familiarity import Familiarity
from bench.store.model_folder import DESCRIPTION_FILE, WEIGHTS_FILE, ModelDescription
from bench.store.weights import read_weights, split_familiarity
from bench.system.errors import UserError
from bench.training.batches import as_images
from bench.training.device import Device


class Unfamiliarity(nn.Module):
    """`Familiarity.distances` in torch."""

    centre: Tensor
    scale: Tensor
    directions: Tensor

    def __init__(self, familiarity: Familiarity) -> None:
        super().__init__()
        for name, values in familiarity._asdict().items():
            self.register_buffer(name, torch.from_numpy(values))

    def forward(self, traits: Tensor) -> Tensor:
        scaled = (traits - self.centre) * self.scale
        along = scaled @ self.directions
        return (scaled * scaled).sum(dim=1) - (along * along).sum(dim=1)


class Answering(nn.Module):
    """Decoded pixels (uint8, N×H×W×C), or features, to `Answers`. This is also the graph that ONNX gets."""

    def __init__(self, network: Network, familiarity: Familiarity | None, temperature: float = 1.0) -> None:
        super().__init__()
        self.network, self.unfamiliarity = network, familiarity and Unfamiliarity(familiarity)
        self.temperature, self.layout = temperature, torch.preserve_format
        self.eval()

    def forward(self, values: Tensor) -> tuple[Tensor, ...]:
        values = as_images(values, self.layout) if values.dim() == 4 else values
        if self.unfamiliarity is None:
            return (torch.softmax(self.network(values) / self.temperature, dim=1),)
        logits, traits = self.network.logits_and_traits(values)
        return torch.softmax(logits / self.temperature, dim=1), self.unfamiliarity(traits)


class Classifier(Answering):
    """That of a model folder."""

    def __init__(self, folder: Path, description: ModelDescription) -> None:
        blueprint, extractor = description.blueprint, description.blueprint.params.extractor
        family = FAMILIES[blueprint.params.family]
        # A lower bound: a backbone and the width of its features are timm's to choose.
        if family.size(blueprint, 1).parameters > MAX_PARAMETERS:
            raise UserError(
                f"{folder / DESCRIPTION_FILE} describes over {MAX_PARAMETERS:,} parameters: export the model again."
            )
        weights, familiarity = split_familiarity(read_weights(folder))
        try:
            # Fresh weights draw random numbers, and loading a model must not move the caller's seed.
            with torch.random.fork_rng(devices=[]):
                network = family.builder().whole(blueprint, extractor and build_extractor(extractor))
            network.load_state_dict({name: torch.from_numpy(values) for name, values in weights.items()})
        except RuntimeError as error:
            raise UserError(
                f"{folder / WEIGHTS_FILE} is of another network than {DESCRIPTION_FILE} describes: "
                "export the model again."
            ) from error
        super().__init__(network, familiarity, description.temperature)
        self.requires_grad_(False)


class TorchRuntime(Runtime):
    def __init__(self, folder: Path, description: ModelDescription, device: str) -> None:
        self._device = Device.choose(device).exact
        self._classifier = Classifier(folder, description).to(self._device.where)
        self._classifier.layout = self._device.layout
        self.batch_pixels = (8 if self._device.where.type == "cpu" else 64) * 224 * 224
        # torch spreads one batch over the whole device, so batches take turns.
        self._turn = threading.Lock()

    def answers(self, pixels: np.ndarray) -> Answers:
        with self._turn, torch.inference_mode(), self._device.autocast():
            outputs = self._classifier(torch.from_numpy(pixels).to(self._device.where))
            return Answers(*(output.cpu().numpy() for output in outputs))
