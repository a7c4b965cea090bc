"""How an image becomes pixels: the one definition for training, prediction and exported models.

Export copies this file beside the model, so it imports only NumPy and Pillow (and pillow-heif for HEIC).
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

ImageSource = str | os.PathLike[str] | IO[bytes] | Image.Image | np.ndarray

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")

# Pillow warns below MAX_PIXELS, about photos that phones really take.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(ValueError):
    """The message is a short reason, without the file's name."""


def load_square(source: ImageSource, size: int, channels: int) -> np.ndarray:
    """The whole image stretched to a square: uint8, size × size × channels."""
    return to_square(open_upright(source, at_least=size), size, channels)


def open_upright(source: ImageSource, at_least: int | None = None) -> Image.Image:
    """An 8-bit "L" or "RGB" image, the right way up. A JPEG may come smaller, with `at_least` pixels a side."""
    with opened(source) as image:
        if at_least and image is not source:
            image.draft(None, (at_least, at_least))
        return decode_upright(image)


def to_square(upright: Image.Image, size: int, channels: int) -> np.ndarray:
    """The second half of `load_square`, for an image that `open_upright` gave."""
    if channels not in (1, 3):
        raise ValueError(f"channels must be 1 or 3, not {channels}")
    # Pillow widens its filters when it shrinks, so both are antialiased.
    resample = Image.Resampling.BICUBIC if size > min(upright.size) else Image.Resampling.BILINEAR
    square = upright.resize((size, size), resample, reducing_gap=3.0)
    mode = "L" if channels == 1 else "RGB"
    return np.array(square if square.mode == mode else square.convert(mode)).reshape(size, size, channels)


@contextmanager
def opened(source: ImageSource) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever a decoder raises in the block becomes `UnreadableImage`."""
    try:
        if isinstance(source, Image.Image):
            yield source
        elif isinstance(source, np.ndarray):
            yield _from_array(source)
        else:
            with _open_file(source) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield image
    except (UnreadableImage, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"more than {MAX_PIXELS // 10**6} megapixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage("empty, or not an image in a known format") from error
    except Exception as error:  # Decoders raise a dozen unrelated types on damaged files.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableImage(reason.splitlines()[0]) from error


def decode_upright(image: Image.Image) -> Image.Image:
    """Decode an opened image: turned as its EXIF says, in 8 bits, with transparency on white."""
    image.load()
    if image.getexif().get(0x0112, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        return Image.fromarray(_to_eight_bits(np.asarray(image)))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)


def _open_file(source: str | os.PathLike[str] | IO[bytes]) -> Image.Image:
    try:
        return Image.open(source, formats=FORMATS)
    except UnidentifiedImageError:
        try:
            import pillow_heif
        except ImportError:
            raise UnreadableImage("not an image in a known format (HEIC needs the pillow-heif package)") from None
        pillow_heif.register_heif_opener()
        return Image.open(source, formats=("HEIF",))


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] > 4):
        raise UnreadableImage(f"an array of shape {array.shape} is not height × width, with up to 4 channels last")
    return Image.fromarray(_to_eight_bits(array))


def _to_eight_bits(values: np.ndarray) -> np.ndarray:
    """Scale from the smallest usual range that holds the values: 16-bit files often carry only 12 bits."""
    if values.dtype == np.uint8:
        return values
    ranges = (1, 255, 4095, 65535) if values.dtype.kind in "fb" else (255, 4095, 65535)
    floats = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    peak = float(floats.max())
    white = next((top for top in ranges if peak <= top), peak)
    return np.rint(floats.clip(0) * (255 / white)).astype(np.uint8)
