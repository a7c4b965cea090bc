"""What every reader returns."""

import unicodedata
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bench.data.files import StoredFile
from bench.data.split_names import UNASSIGNED
from bench.system.errors import UserError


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
    layout: str = ""
    """How the data was understood, to follow "Read as"."""
    fault: UserError | None = None
    """To raise if this reading is the one that is used."""

    def add(self, file: StoredFile, sample: Sample) -> None:
        self.files.append(file)
        self.samples.append(sample)


class Columns(NamedTuple):
    """`--path-column` and `--label-column`: a title, or a number from 1."""

    path: str | None = None
    label: str | None = None
    """Also several one-hot columns with commas between, `BY_FOLDER` or `UNLABELLED`."""


INFERRED = Columns()
BY_FOLDER = "folder"
"""The classes are the folders, whatever tables lie beside them."""
UNLABELLED = ""


@dataclass
class PixelTable:
    samples: list[Sample]
    images: np.ndarray
    """uint8, samples × height × width × channels."""
    layout: str


def class_name(text: str) -> str:
    # macOS stores "é" as two characters, and the same folder made elsewhere has one.
    return unicodedata.normalize("NFC", text.strip())


def class_key(name: str) -> str:
    """Equal for the spellings of one class. Short codes, such as the letters `a` and `A`, may differ only in case."""
    return name.casefold() if len(name) > 2 else name
