import base64
import io

import pytest
from PIL import Image

from bench.data.dataset import load_dataset
from bench.data.grid import picture_shape, sample_grid
from bench.study import shipping


@pytest.fixture
def tall(tmp_path):
    for number in range(4):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.effect_noise((100, 400), 20 + number).save(folder / f"{number}.png")
    return load_dataset(tmp_path)


@pytest.mark.parametrize(("native", "shape"), [((50, 50), (96, 96)), ((100, 400), (192, 48)), ((9000, 10), (1, 288))])
def test_a_picture_keeps_the_datas_shape_within_bounds(native, shape):
    assert picture_shape(native, 96) == shape


def test_the_audit_grid_has_rows_as_tall_as_the_photos_need(tall):
    assert sample_grid(tall).height > 2 * 192


@pytest.mark.parametrize("seconds", [-1, 60])
def test_thumbnails_keep_the_shape_even_when_they_come_from_a_square_cache(tall, seconds, monkeypatch):
    monkeypatch.setattr(shipping, "MOST_SECONDS_FOR_PICTURES", seconds)
    square = picture_shape((1, 1), 32)
    tall.pixels(square)
    (picture,) = shipping.thumbnails_of(tall, tall.labels[:1], [square])
    assert Image.open(io.BytesIO(base64.b64decode(shipping.as_jpeg(picture)))).size == (64, 256)
