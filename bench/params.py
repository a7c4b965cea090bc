"""Everything that describes one network and its training. A study file fixes or searches these fields."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Family = Literal["cnn", "pretrained"]
CORE_PARAMETERS = ("conv_layers", "dense_layers", "layer_size", "learning_rate", "epochs")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Params(Frozen):
    """The defaults are a plain network with no training tricks, so a recipe states only what it adds."""

    family: Family = "cnn"

    conv_layers: int = Field(0, ge=0, le=12)
    dense_layers: int = Field(0, ge=0, le=8)
    layer_size: int = Field(32, ge=1, le=8192)
    learning_rate: float = Field(1e-3, gt=0)
    epochs: int = Field(10, ge=1, le=10_000)

    image_size: int = Field(64, ge=4, le=1024)
    convs_per_layer: int = Field(1, ge=1, le=3)
    width_growth: float = Field(1.0, ge=0.25, le=4)
    dense_size: int = Field(0, ge=0, le=8192)
    """0 is the width of the last conv layer, or `layer_size` when there is none."""
    dense_growth: float = Field(1.0, ge=0.1, le=4)
    padding: Literal["same", "valid"] = "same"
    normalisation: Literal["none", "batch"] = "none"
    pooling_head: Literal["flatten", "max", "average"] = "flatten"
    backbone: str = Field("", pattern=r"^[\w.-]*$")
    """A timm name. The pattern keeps out `hf-hub:` and `local-dir:`, by which a model folder could fetch things."""
    fine_tune: bool = False

    input_scaling: Literal["standardise", "unit", "raw"] = "standardise"
    initialisation: Literal["torch", "glorot"] = "torch"
    batch_size: int = Field(32, ge=2, le=16_384)
    dropout: float = Field(0.0, ge=0, lt=1)
    weight_decay: float = Field(0.0, ge=0)
    label_smoothing: float = Field(0.0, ge=0, lt=1)

    schedule: Literal["constant", "one_cycle", "plateau"] = "constant"
    plateau_factor: float = Field(0.1, gt=0, lt=1)
    plateau_patience: int = Field(3, ge=1)
    min_learning_rate: float = Field(0.0, ge=0)
    patience: int = Field(0, ge=0)
    """Epochs without improvement that end the training, which then keeps its best weights. 0 never stops."""
    min_change: float = Field(0.0, ge=0)
    monitor: Literal["loss", "accuracy"] = "loss"

    flips: Literal["none", "horizontal", "all"] = "none"
    rotation: float = Field(0.0, ge=0, le=180)
    shear: float = Field(0.0, ge=0, le=45)
    zoom: float = Field(0.0, ge=0, lt=1)
    shift: float = Field(0.0, ge=0, le=0.5)
    brightness: float = Field(0.0, ge=0, lt=1)

    @property
    def conv_widths(self) -> list[int]:
        return [max(1, round(self.layer_size * self.width_growth**layer)) for layer in range(self.conv_layers)]

    @property
    def dense_widths(self) -> list[int]:
        first = self.dense_size or (self.conv_widths or [self.layer_size])[-1]
        return [max(1, round(first * self.dense_growth**layer)) for layer in range(self.dense_layers)]

    @property
    def is_augmented(self) -> bool:
        return self.flips != "none" or any((self.rotation, self.shear, self.zoom, self.shift, self.brightness))

    @property
    def uses_frozen_features(self) -> bool:
        return self.family == "pretrained" and not self.fine_tune

    @property
    def architecture(self) -> str:
        """Names the family, the shape and the input size: trials that share it differ only in their training."""
        if self.family == "pretrained":
            parts = [self.backbone, *["fine-tuned"] * self.fine_tune]
        elif self.conv_layers:
            repeats = f"×{self.convs_per_layer}" * (self.convs_per_layer > 1)
            parts = [f"cnn {_dashed(self.conv_widths)}{repeats}", self.pooling_head]
            parts += ["unpadded"] * (self.padding == "valid")
        else:
            parts = ["mlp"]
        parts += [f"dense {_dashed(self.dense_widths)}"] * (self.dense_layers > 0)
        parts += ["bn"] * (self.normalisation == "batch")
        return " ".join([*parts, f"{self.image_size}px"])


def _dashed(widths: list[int]) -> str:
    return "-".join(map(str, widths))
