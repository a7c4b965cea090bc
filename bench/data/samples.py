"""What every reader returns."""

import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bench.data.files import StoredFile
from bench.data.sides import UNASSIGNED


class Sample(NamedTuple):
    name: str
    label: str
    """Empty when the image has none."""
    side: int = UNASSIGNED
    group: str = ""
    subfolder: str = ""
    """The folder inside the class's folder, if there is one."""


@dataclass
class Photos:
    """Image files: one sample each."""

    samples: list[Sample] = field(default_factory=list)
    files: list[StoredFile] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """What was passed over, each with its reason."""


@dataclass
class PixelTable:
    samples: list[Sample]
    images: np.ndarray
    """uint8, samples × height × width × channels."""


def class_name(text: str) -> str:
    # macOS stores "é" as two characters, and the same folder made elsewhere has one.
    return unicodedata.normalize("NFC", text.strip())
