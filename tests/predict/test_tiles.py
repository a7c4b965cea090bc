import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from bench.predict.tiles import plan_tiles

sizes = st.tuples(st.integers(1, 300), st.integers(1, 300))


@settings(derandomize=True, deadline=None)
@given(sizes, sizes.map(lambda size: (size[0] + 7, size[1] + 7)))
def test_tiles_are_equal_overlap_and_cover_the_photo(photo, tile):
    boxes = np.array(plan_tiles(photo, tile))
    assert (boxes[:, 2:] - boxes[:, :2] == np.minimum(photo, tile)).all()
    assert (*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)) == (0, 0, *photo)
    for axis in (0, 1):
        assert (np.diff(np.unique(boxes[:, axis])) <= tile[axis] / 2).all()


@pytest.fixture
def wall(photo, tmp_path):
    photo((390, 290), size=(400, 300)).save(tmp_path / "wall.png")
    return tmp_path / "wall.png"


def found_tiles(path):
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] == "spot"]
    return [tuple(int(row[key]) for key in ("x", "y", "width", "height")) for row in rows]


def test_a_spot_in_the_corner_is_found_in_a_tile_of_the_training_photos_size(command, spot_model, wall, tmp_path):
    output = command("predict", spot_model, wall, "--tile", "--csv", tmp_path / "out.csv")
    assert found_tiles(tmp_path / "out.csv") == [(360, 260, 40, 40)]
    assert "266 tiles of 40×40" in output.out
    assert "spot is likeliest at x=360, y=260" in output.out


def test_the_tile_size_can_be_overridden(command, refusal, spot_model, wall, tmp_path):
    command("predict", spot_model, wall, "--tile-size", 50, "--csv", tmp_path / "out.csv")
    assert found_tiles(tmp_path / "out.csv") == [(350, 250, 50, 50)]
    assert "too small" in refusal("predict", spot_model, wall, "--tile-size", 0)


def test_positions_are_those_of_the_upright_photo(command, spot_model, wall, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    with Image.open(wall) as upright:
        upright.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif)
    command("predict", spot_model, tmp_path / "turned.jpg", "--tile", "--csv", tmp_path / "out.csv")
    assert found_tiles(tmp_path / "out.csv") == [(360, 260, 40, 40)]


def test_the_picture_marks_where_the_class_was_found(command, spot_model, wall, tmp_path):
    (tmp_path / "empty.jpg").touch()
    output = command("predict", spot_model, tmp_path / "empty.jpg", wall, "--tile", "--show", tmp_path / "map.png")
    assert "empty.jpg" in output.err
    with Image.open(tmp_path / "map.png") as picture:
        pixels = np.asarray(picture).astype(int)[picture.height // 4 :]
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 2] > 40)
    assert rows.min() > 0.8 * pixels.shape[0] and columns.min() > 0.85 * pixels.shape[1]
