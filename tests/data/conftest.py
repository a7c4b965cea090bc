import zlib

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def save_photo():
    """Saves a textured photo that differs with its seed, which is by default its name and its folders' names."""

    def save(path, seed=None, size=(80, 60), mode="RGB", **options):
        random = np.random.default_rng(zlib.crc32("/".join(path.parts[-4:]).encode()) if seed is None else seed)
        image = Image.fromarray(random.integers(40, 190, (20, 20, 3), np.uint8)).resize(size).convert(mode)
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, **options)
        return image

    return save


@pytest.fixture
def make_folders(tmp_path, save_photo):
    """Fills each named folder with photos, and returns the folder above them."""

    def make(*folders, count=2, root="photos"):
        for folder in folders:
            for number in range(count):
                save_photo(tmp_path / root / folder / f"{number}.png")
        return tmp_path / root

    return make


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
