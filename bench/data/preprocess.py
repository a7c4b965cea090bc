"""How an image becomes pixels: the one definition for training, prediction and exported models.

Export copies this file beside the model, so it imports only NumPy and Pillow (and pillow-heif for HEIC).
"""

import io
import os
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from PIL import Image, UnidentifiedImageError

ImageSource = str | os.PathLike[str] | IO[bytes] | Image.Image | np.ndarray
Brightness = Sequence[float] | None
"""The values that become black and white in images deeper than 8 bits. With None, each image's own peak decides."""
Result = TypeVar("Result")

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")

# Pillow warns below MAX_PIXELS, about photos that phones really take.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# It warns of damaged EXIF too, of which only the orientation is used.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.(Tiff|Jpeg)ImagePlugin")

_TURNS = ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90")
_UPRIGHTING = {orientation: Image.Transpose[turn] for orientation, turn in enumerate(_TURNS, 2)}


class UnreadableImage(ValueError):
    """The message is a short reason, without the file's name."""


def load_pixels(source: ImageSource, shape: Sequence[int], channels: int, brightness: Brightness = None) -> np.ndarray:
    """The whole image stretched to a height and width: uint8, with the channels last."""
    return stretched(open_upright(source, max(shape), brightness), shape, channels)


def open_upright(source: ImageSource, at_least: int | None = None, brightness: Brightness = None) -> Image.Image:
    """An 8-bit "L" or "RGB" image, the right way up. A JPEG may come smaller, with `at_least` pixels a side."""

    def read(source: ImageSource) -> Image.Image:
        with opened(source, brightness) as image:
            if at_least and image is not source:
                image.draft(None, (at_least, at_least))
            return decode_upright(image, brightness)

    return despite_metadata(read, source)


def despite_metadata(read: Callable[[ImageSource], Result], source: ImageSource) -> Result:
    """Pillow gives up on a file for a damaged or very large profile or comment, though its pixels are sound."""
    try:
        return read(source)
    except UnreadableImage:
        for content in _without_metadata(source):
            with suppress(UnreadableImage):
                return read(io.BytesIO(content))
        raise


def stretched(upright: Image.Image, shape: Sequence[int], channels: int) -> np.ndarray:
    """The second half of `load_pixels`, for an image that `open_upright` gave."""
    if channels not in (1, 3):
        raise ValueError(f"channels must be 1 or 3, not {channels}")
    # Pillow widens its filters when it shrinks, so both are antialiased.
    grows = shape[0] > upright.height or shape[1] > upright.width
    resample = Image.Resampling.BICUBIC if grows else Image.Resampling.BILINEAR
    resized = upright.resize((shape[1], shape[0]), resample, reducing_gap=3.0)
    mode = "L" if channels == 1 else "RGB"
    return np.array(resized if resized.mode == mode else resized.convert(mode)).reshape(*shape, channels)


@contextmanager
def opened(source: ImageSource, brightness: Brightness = None) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever a decoder raises in the block becomes `UnreadableImage`."""
    try:
        if isinstance(source, Image.Image):
            yield source
        elif isinstance(source, np.ndarray):
            yield _from_array(source, brightness)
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


def upright_size(image: Image.Image) -> tuple[int, int]:
    """The width and height of an opened image, once it is turned as its EXIF says."""
    with suppress(Exception):  # As in `decode_upright`.
        if image.getexif().get(0x0112) in (5, 6, 7, 8):
            return image.height, image.width
    return image.size


def is_deep(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def decode_upright(image: Image.Image, brightness: Brightness = None) -> Image.Image:
    """Decode an opened image: turned as its EXIF says, in 8 bits, with transparency on white."""
    image.load()
    with suppress(Exception):  # Damaged EXIF raises many types, and then says nothing of the orientation.
        if (turn := _UPRIGHTING.get(image.getexif().get(0x0112, 1))) is not None:
            image = image.transpose(turn)
            # Or a tile of it would be turned again.
            image.info = {key: value for key, value in image.info.items() if key == "transparency"}
    if is_deep(image):
        return Image.fromarray(_to_eight_bits(np.asarray(image), brightness))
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


def _from_array(array: np.ndarray, brightness: Brightness) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] > 4):
        raise UnreadableImage(f"an array of shape {array.shape} is not height × width, with up to 4 channels last")
    return Image.fromarray(_to_eight_bits(array, brightness))


def usual_white(peak: float, is_float: bool) -> float:
    """The top of the smallest usual range that holds it: 16-bit files often carry only 12 bits."""
    return next((top for top in (1, 255, 4095, 65535)[not is_float :] if peak <= top), peak)


def _to_eight_bits(values: np.ndarray, brightness: Brightness) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    if brightness:
        black, white = brightness
        scaled = (np.nan_to_num(values.astype(np.float64), nan=black).clip(black, white) - black) / (white - black)
        return np.rint(255 * scaled).astype(np.uint8)
    floats = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    return np.rint(floats.clip(0) * (255 / usual_white(float(floats.max()), values.dtype.kind in "fb"))).astype(
        np.uint8
    )


def _without_metadata(source: ImageSource) -> Iterator[bytes]:
    """A PNG or JPEG with only what its pixels need: first with its EXIF, and then without."""
    content = b""
    with suppress(OSError, ValueError, AttributeError):
        if isinstance(source, str | os.PathLike):
            content = Path(source).read_bytes()
        elif not isinstance(source, Image.Image | np.ndarray):
            source.seek(0)
            content = source.read()
    split = _png_parts if content.startswith(b"\x89PNG") else _jpeg_parts if content.startswith(b"\xff\xd8") else None
    parts = list(split(content)) if split else []
    for wanted in ({"pixels", "exif"}, {"pixels"}):
        if any(kind not in wanted for kind, _ in parts):
            yield b"".join(part for kind, part in parts if kind in wanted)


def _png_parts(content: bytes) -> Iterator[tuple[str, bytes]]:
    yield "pixels", content[:8]
    at = 8
    while at < len(content):
        chunk = content[at : at + 12 + int.from_bytes(content[at : at + 4], "big")]
        name, at = chunk[4:8], at + len(chunk)
        is_exif = name == b"eXIf" and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:], "big")
        yield "pixels" if name[:1].isupper() or name == b"tRNS" else "exif" if is_exif else "other", chunk


def _jpeg_parts(content: bytes) -> Iterator[tuple[str, bytes]]:
    yield "pixels", content[:2]
    at = 2
    while content[at : at + 1] == b"\xff" and content[at + 1 : at + 2] not in (b"\xda", b""):
        segment = content[at : at + 2 + max(2, int.from_bytes(content[at + 2 : at + 4], "big"))]
        at += len(segment)
        # Adobe's segment says how the colours are coded.
        is_metadata = segment[1] >= 0xE0 and segment[4:9] != b"Adobe"
        yield "exif" if segment[4:8] == b"Exif" else "other" if is_metadata else "pixels", segment
    yield "pixels", content[at:]
