"""The parameters of the training loop, and of any network that it trains which ends in dense layers."""

from typing import Literal

from pydantic import Field

from bench.config.params import Params

AUGMENTATIONS = {"flips", "rotation", "shear", "zoom", "shift", "brightness"}


class TrainingParams(Params):
    """The defaults are plain, with no training tricks, so a recipe states only what it adds."""

    rounds_field = "epochs"

    learning_rate: float = Field(1e-3, gt=0)
    epochs: int = Field(10, ge=1, le=10_000)
    batch_size: int = Field(32, ge=2, le=16_384)
    weight_decay: float = Field(0.0, ge=0)
    label_smoothing: float = Field(0.0, ge=0, lt=1)

    optimiser: Literal["adamw", "muon"] = "adamw"
    schedule: Literal["constant", "one_cycle", "plateau", "cool_down"] = "constant"
    cool_down: float = Field(0.5, gt=0, le=1)
    """The share of the epochs in which that schedule's rate falls."""
    plateau_factor: float = Field(0.1, gt=0, lt=1)
    plateau_patience: int = Field(3, ge=1)
    min_learning_rate: float = Field(0.0, ge=0)
    patience: int = Field(0, ge=0)
    """Epochs without improvement that end the training, which then keeps its best weights. 0 never stops."""
    min_change: float = Field(0.0, ge=0)
    monitor: Literal["loss", "accuracy"] = "loss"

    flips: Literal["none", "horizontal", "vertical", "both", "all"] = "none"
    rotation: float = Field(0.0, ge=0, le=180)
    shear: float = Field(0.0, ge=0, le=45)
    zoom: float = Field(0.0, ge=0, lt=1)
    shift: float = Field(0.0, ge=0, le=0.5)
    brightness: float = Field(0.0, ge=0, lt=1)

    @property
    def is_augmented(self) -> bool:
        return self.flips != "none" or any((self.rotation, self.shear, self.zoom, self.shift, self.brightness))


class NetworkParams(TrainingParams):
    dense_layers: int = Field(0, ge=0, le=8)
    layer_size: int = Field(32, ge=1, le=8192)
    dense_size: int = Field(0, ge=0, le=8192)
    """0 is `last_width`."""
    dense_growth: float = Field(1.0, ge=0.1, le=4)
    normalisation: Literal["none", "batch"] = "none"
    dropout: float = Field(0.0, ge=0, lt=1)

    @property
    def last_width(self) -> int:
        """Before the dense layers."""
        return self.layer_size

    @property
    def dense_widths(self) -> list[int]:
        first = self.dense_size or self.last_width
        return [max(1, round(first * self.dense_growth**layer)) for layer in range(self.dense_layers)]

    def named(self, *body: str) -> str:
        dense = [f"dense {'-'.join(map(str, self.dense_widths))}"] * (self.dense_layers > 0)
        return " ".join([*body, *dense, *["bn"] * (self.normalisation == "batch"), str(self.shape)])
