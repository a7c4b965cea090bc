import io
import shutil
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from bench.data import preprocess
from bench.data.preprocess import UnreadableImage, load_pixels, open_upright


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    file.seek(0)
    return file


@pytest.fixture
def corners():
    colours = np.array([[[200, 0, 0], [0, 200, 0]], [[0, 0, 200], [200, 200, 200]]], np.uint8)
    return Image.fromarray(colours).resize((96, 64), Image.Resampling.NEAREST)


def distance(first, second):
    return np.abs(load_pixels(first, (16, 16), 3).astype(int) - load_pixels(second, (16, 16), 3)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM"])
def test_every_format_gives_the_same_picture(corners, format):
    assert distance(saved(corners, format), corners) < 8


def test_heic(corners, tmp_path):
    pillow_heif.from_pillow(corners).save(tmp_path / "phone.HEIC")
    assert distance(tmp_path / "phone.HEIC", corners) < 8


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("orientation", "turn"), [(3, "ROTATE_180"), (6, "ROTATE_90"), (7, "TRANSVERSE")])
def test_exif_orientation_is_applied_once(corners, format, orientation, turn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    upright = open_upright(saved(corners.transpose(Image.Transpose[turn]), format, exif=exif))
    assert upright.size == corners.size
    assert distance(upright, corners) < 8


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_images_are_scaled(format, white):
    values = np.rint(np.array([[0, 0.2], [0.6, 1]]) * white).astype(np.uint16)
    assert load_pixels(saved(Image.fromarray(values), format), (2, 2), 1).ravel().tolist() == [0, 51, 153, 255]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_lies_on_white(mode):
    image = Image.new("RGBA", (4, 4), (0, 0, 0, 0)).convert(mode)
    assert (load_pixels(saved(image, "PNG"), (4, 4), 3) == 255).all()


def test_cmyk(corners):
    assert distance(saved(corners.convert("CMYK"), "JPEG"), corners) < 8


def test_shrinking_averages_and_never_crops():
    stripes = np.tile(np.array([0, 255], np.uint8), (20, 100))
    assert np.abs(load_pixels(stripes, (10, 10), 1).astype(int) - 128).max() < 8
    edged = np.zeros((10, 100), np.uint8)
    edged[:, :10] = 255
    assert load_pixels(edged, (10, 10), 1)[:, 0].min() > 200


def test_arrays_of_any_usual_type_agree():
    pixels = np.arange(0, 256, 4, dtype=np.uint8).reshape(8, 8)
    for array in (pixels, pixels[..., None], pixels.astype(np.int64), pixels / 255, np.dstack([pixels] * 3)):
        assert (load_pixels(array, (8, 8), 1)[..., 0] == pixels).all()
        assert (load_pixels(array, (8, 8), 3) == pixels[..., None]).all()


def test_unreadable_sources_give_a_reason(corners, tmp_path, monkeypatch):
    whole = saved(corners, "JPEG").getvalue()
    for source, reason in [
        (io.BytesIO(whole[:-60]), "truncated"),
        (io.BytesIO(), "empty"),
        (tmp_path / "absent.jpg", "No such file"),
        (np.zeros((3, 8, 8)), "channels last"),
    ]:
        with pytest.raises(UnreadableImage, match=reason):
            load_pixels(source, (8, 8), 3)
    monkeypatch.setattr(preprocess, "MAX_PIXELS", 1000)
    with pytest.raises(UnreadableImage, match="megapixels"):
        load_pixels(io.BytesIO(whole), (8, 8), 3)


def test_the_file_works_alone(tmp_path, corners):
    shutil.copy(preprocess.__file__, tmp_path)
    corners.save(tmp_path / "a.png")
    code = "import sys, preprocess; print(preprocess.load_pixels('a.png', (4, 4), 3).sum(), 'bench' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.split() == [str(load_pixels(corners, (4, 4), 3).sum()), "False"]


def test_real_files_that_readers_get_wrong(real_data):
    files = [path for path in real_data.glob("formats/*/*") if "LICENSE" not in path.name]
    assert {load_pixels(path, (8, 8), 3).shape for path in files} == {(8, 8, 3)}
    for turned in real_data.glob("formats/exif/*.jpg"):
        assert distance(turned, real_data / "formats/exif/Landscape_1.jpg") < 5


def test_sound_pixels_are_read_whatever_their_metadata(corners):
    text = PngImagePlugin.PngInfo()
    text.add_text("notes", "x" * 2_000_000, zip=True)
    small = PngImagePlugin.PngInfo()
    small.add_text("notes", "sound")
    # Turned, with a resolution that is text where a fraction belongs.
    turned = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + bytes.fromhex(
        "1201030001000000060000001a010200030000003732000000000000"
    )
    for file in (
        saved(corners, "PNG", pnginfo=text),
        saved(corners, "PNG", icc_profile=bytes(2_000_000)),
        io.BytesIO(saved(corners, "PNG", pnginfo=small).getvalue().replace(b"sound", b"wrong")),
        saved(corners, "PNG", exif=b"garbled!garbled!"),
        saved(corners, "JPEG", exif=b"Exif\0\0garbled!garbled!", dpi=(72, 72)),
        io.BytesIO(b"\xff\xd8\xff\xe0\0\x06JFIF" + saved(corners, "JPEG").getvalue()[2:]),
        saved(corners.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=turned),
    ):
        assert distance(file, corners) < 8
