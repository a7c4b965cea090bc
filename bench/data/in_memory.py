"""Images and labels that a program holds, checked and given one at a time as the files that they would be."""

import io
import math
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from PIL.ImageFile import ImageFile

from bench.data.files import IMAGE_SUFFIXES
from bench.data.preprocess import UnreadableImage, is_deep, open_upright, usual_white
from bench.system.errors import UserError

CHANNELS = (1, 3, 4)
LEAST_PEAK_OF_255 = 4
"""Floats that end between 1 and this have overshot 1, and on a scale of 255 would all be black."""
KINDS = "a path, a pair (images, labels), or a dataset of (image, label) items"


class InMemory:
    """It copies nothing, and never imports torch."""

    def __init__(self, given: Any, option: str) -> None:
        self._option, self._items = option, None
        if isinstance(given, tuple | list) and len(given) == 2:
            self._images, self.labels = given[0], self._checked_labels(given[1])
            self._require_an_image_a_label()
        elif _is_sequence(given) and not hasattr(given, "shape"):
            self._items, names = given, getattr(given, "classes", None)
            labels = [self._item(position)[1] for position in range(len(given))]
            self.labels = self._checked_labels(labels, names if isinstance(names, list | tuple) else ())
        else:
            raise UserError(f"{option} is {KINDS}, not {type(given).__name__}: pass {option}=(images, labels).")
        self._white = self._find_white()

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each is named by its position. The formats lose nothing, and are quick to write and to read."""
        digits = len(str(len(self.labels) - 1))
        for position, image in enumerate(self._each()):
            try:
                suffix, content = self._encoded(image)
            except (UnreadableImage, OSError) as error:
                raise self._fault(f"image {position} cannot be read ({error}). Replace it, or leave it out") from error
            yield f"{position:0{digits}}{suffix}", content

    def _fault(self, text: str) -> UserError:
        return UserError(f"{self._option}: {text}.")

    def _item(self, position: int) -> tuple[Any, Any]:
        item = self._items[position] if self._items is not None else None
        if not (isinstance(item, tuple | list) and len(item) == 2):
            raise self._fault(f"item {position} is not an (image, label) pair. Pass {self._option}=(images, labels)")
        return item[0], item[1]

    def _require_an_image_a_label(self) -> None:
        if not _is_sequence(self._images) or isinstance(self._images, pd.DataFrame):
            raise self._fault(f"the images are an array, a tensor or a list, not {type(self._images).__name__}")
        if len(self._images) != len(self.labels):
            raise self._fault(
                f"there are {len(self._images):,} images and {len(self.labels):,} labels. Give each image one label"
            )

    def _checked_labels(self, given: Any, names: list | tuple = ()) -> list[str]:
        """By position, whatever a Series' index is. Whole numbers stand for `names`, if there are any."""
        if not _is_sequence(given):
            raise self._fault(f"the labels are a list, an array or a Series, not {type(given).__name__}")
        if not len(given):
            raise self._fault("it is empty. Pass some images of each class")
        labels = []
        for position, cell in enumerate(given.to_numpy(object) if isinstance(given, pd.DataFrame) else given):
            values = _as_array(cell).ravel().tolist()
            if len(values) != 1:
                raise self._fault(
                    f"label {position} has {len(values)} values, and an image has one class. The labels come second, "
                    "and one-hot rows need labels.argmax(1)"
                )
            label = values[0].decode(errors="replace") if isinstance(values[0], bytes) else values[0]
            if pd.isna(label) or not str(label).strip():
                raise self._fault(f"label {position} is missing. Give it a class, or leave that image out")
            if isinstance(label, float) and not label.is_integer():
                raise self._fault(f"label {position} is {label:g}, and a class is a name or a whole number")
            label = int(label) if isinstance(label, float) else label
            labels.append(str(names[label] if isinstance(label, int) and 0 <= label < len(names) else label))
        return labels

    def _each(self) -> Iterator[np.ndarray | Image.Image | Path]:
        images = self._images if self._items is None else (self._item(at)[0] for at in range(len(self.labels)))
        for position, image in enumerate(images):
            if isinstance(image, str | PathLike):
                yield Path(image).expanduser()
            elif isinstance(image, Image.Image) and not is_deep(image):
                yield image
            else:
                yield self._channels_last(image, position)

    def _channels_last(self, image: Any, position: int) -> np.ndarray:
        pixels = _as_array(image)
        if pixels.dtype.kind not in "buif" or not pixels.ndim:
            raise self._fault(f"image {position} is {type(image).__name__}, not an array, a tensor or a PIL image")
        # Where both ends could be channels, torch has them first.
        if pixels.ndim == 3 and len(pixels) in CHANNELS and (_is_tensor(image) or pixels.shape[2] not in CHANNELS):
            pixels = pixels.transpose(1, 2, 0)
        if not (pixels.size and (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in CHANNELS))):
            raise self._fault(
                f"image {position} has the shape {pixels.shape}. Reshape each to height × width, with 1, 3 or 4 "
                "channels first or last, or none"
            )
        return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels

    def _find_white(self) -> float | None:
        """One for all, so that a dark image stays dark. None for grey levels that a study scales, as it does TIFFs."""
        low, peak, is_float, has_colour = 0.0, 0.0, False, False
        for position, pixels in enumerate(self._each()):
            if isinstance(pixels, np.ndarray) and pixels.dtype != np.uint8:
                ends = float(pixels.min()), float(pixels.max())
                if not all(map(math.isfinite, ends)):
                    raise self._fault(f"image {position} has NaN or infinite values. Replace them")
                low, peak = min(low, ends[0]), max(peak, ends[1])
                is_float, has_colour = is_float or pixels.dtype.kind in "fb", has_colour or pixels.ndim == 3
        if low >= 0 and peak <= 255 and not (is_float and 1 < peak < LEAST_PEAK_OF_255):
            return usual_white(peak, is_float)
        if has_colour:
            raise self._fault(
                f"the pixels run from {low:.6g} to {peak:.6g}. Colour must lie within 0 to 1, or 0 to 255: clip or "
                "scale it, and undo any normalisation, which the study does itself"
            )
        return None

    def _encoded(self, image: np.ndarray | Image.Image | Path) -> tuple[str, bytes]:
        if isinstance(image, Path):
            if image.suffix.lower() not in IMAGE_SUFFIXES:
                raise UnreadableImage(f"{image} is not named as an image is")
            return image.suffix.lower(), image.read_bytes()
        file = io.BytesIO()
        if isinstance(image, np.ndarray) and image.dtype != np.uint8 and self._white is None:
            Image.fromarray(image if image.dtype == np.uint16 else image.astype(np.float32)).save(file, "TIFF")
            return ".tiff", file.getvalue()
        open_upright(_unloaded_file(image) or image, brightness=(0, self._white or 255)).save(file, "PPM")
        return ".ppm", file.getvalue()


def _unloaded_file(image: object) -> Any:
    """Of an image that is only opened. Loading that one would leave its pixels in the caller's memory."""
    return image.filename if isinstance(image, ImageFile) and image.tile and not image.tell() else ""


def _is_sequence(value: object) -> bool:
    is_sized = hasattr(value, "__len__") and hasattr(value, "__getitem__") and getattr(value, "ndim", None) != 0
    return is_sized and not isinstance(value, str | bytes | Mapping)


def _is_tensor(value: object) -> bool:
    return hasattr(value, "detach")


def _as_array(value: Any) -> np.ndarray:
    if _is_tensor(value):
        # NumPy has no bfloat16.
        return (value.float() if value.is_floating_point() else value).numpy(force=True)
    try:
        return np.asarray(value)
    except ValueError:  # Rows of unequal lengths.
        return np.asarray(value, object)
