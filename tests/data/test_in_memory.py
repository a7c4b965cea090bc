import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from bench import UserError
from bench.config.params import Shape
from bench.data.dataset import load_dataset
from bench.data.in_memory import InMemory
from bench.store.arrays import stored_arrays
from bench.system.progress import no_progress

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 10, 3), np.uint8)
TENSOR = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)
NUMBERS = [0, 1, 0, 1, 1, 0]


def read_back(given, results):
    """The pixels and labels that a study would get, in the order given."""
    with stored_arrays(InMemory(given, "data"), results, no_progress) as file:
        dataset = load_dataset(file)
        order = np.argsort(dataset.names)
        return dataset.thumbnails(order, Shape(8, 10)), [dataset.classes[label] for label in dataset.labels[order]]


@pytest.mark.parametrize(
    "images",
    [
        PIXELS,
        PIXELS / 255,
        PIXELS.astype(np.float32),
        PIXELS.astype(np.int64),
        PIXELS.transpose(0, 3, 1, 2),
        PIXELS.tolist(),
        TENSOR,
        (TENSOR / 255).requires_grad_(),
        list(TENSOR),
        TENSOR.permute(0, 2, 3, 1),
        [Image.fromarray(one) for one in PIXELS],
        pd.Series([Image.fromarray(one).convert("RGBA") for one in PIXELS], index=range(6, 0, -1)),
    ],
)
def test_every_form_gives_the_same_pixels(images, tmp_path):
    pixels, labels = read_back((images, NUMBERS), tmp_path)
    assert np.array_equal(pixels, PIXELS) and labels == list(map(str, NUMBERS))


@pytest.mark.parametrize("images", [PIXELS[..., 0], PIXELS[..., :1], TENSOR[:, :1], TENSOR[:, 0].bfloat16()])
def test_grey_images_have_one_channel(images, tmp_path):
    assert np.array_equal(read_back((images, NUMBERS), tmp_path)[0], PIXELS[..., :1])


def test_a_dark_image_stays_dark(tmp_path):
    images = PIXELS.astype(np.float32)
    images[0] = images[0] > 128
    assert read_back((images, NUMBERS), tmp_path)[0][0].max() == 1


@pytest.mark.parametrize("images", [PIXELS[..., 0] * np.uint16(200), PIXELS[..., 0] / 50 - 2])
def test_deep_grey_levels_keep_their_order(images, tmp_path):
    pixels = read_back((images, NUMBERS), tmp_path)[0]
    assert np.corrcoef(pixels.ravel(), images.ravel())[0, 1] > 0.999


def test_files_are_taken_as_paths_or_as_opened_images_that_stay_unloaded(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(len(PIXELS))]
    for path, pixels in zip(paths, PIXELS, strict=True):
        Image.fromarray(pixels).save(path)
    opened = list(map(Image.open, paths))
    for images in (paths, opened):
        assert np.array_equal(read_back((images, NUMBERS), tmp_path)[0], PIXELS)
    assert all(image.tile for image in opened)
    for image in opened:
        image.close()


@pytest.mark.parametrize(
    "labels",
    [
        np.array(NUMBERS, float),
        np.array(NUMBERS)[:, None],
        torch.tensor(NUMBERS),
        pd.Series(NUMBERS, index=range(6, 0, -1), dtype="category"),
        pd.DataFrame({"class": NUMBERS}),
    ],
)
def test_labels_go_by_position(labels):
    assert InMemory((PIXELS, labels), "data").labels == list(map(str, NUMBERS))


def test_any_text_is_a_class(tmp_path):
    names = ["train", "test", 'a/b, "c"', "=1+1", "NA", "é 007"]
    assert read_back((PIXELS, pd.Series(names)), tmp_path)[1] == names


def test_a_torch_dataset_gives_its_class_names(tmp_path):
    dataset = torch.utils.data.TensorDataset(TENSOR, torch.tensor(NUMBERS))
    dataset.classes = ["cat", "dog"]
    pixels, labels = read_back(dataset, tmp_path)
    assert np.array_equal(pixels, PIXELS) and labels == [dataset.classes[number] for number in NUMBERS]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (PIXELS, r"not ndarray: pass data=\(images, labels\)"),
        (list(PIXELS), "item 0 is not an .image, label. pair"),
        ((iter(PIXELS), NUMBERS), "an array, a tensor or a list, not"),
        ((PIXELS, NUMBERS[:5]), "6 images and 5 labels"),
        (([], []), "it is empty"),
        ((NUMBERS, PIXELS), "The labels come second"),
        ((PIXELS, np.eye(2)[NUMBERS]), "argmax"),
        ((PIXELS, pd.Series([*"aabb", None, "a"])), "label 4 is missing"),
        ((PIXELS, pd.Series([0, 1, None, 1, 1, 0], dtype="Int64")), "label 2 is missing"),
        ((PIXELS, np.linspace(0, 1, 6)), "label 1 is 0.2"),
        ((PIXELS.reshape(6, -1), NUMBERS), r"image 0 has the shape \(240,\)"),
        (([*PIXELS[:5], None], NUMBERS), "image 5 is NoneType"),
        ((PIXELS * np.nan, NUMBERS), "image 0 has NaN"),
        ((PIXELS / 64 - 2, NUMBERS), "undo any normalisation"),
        ((PIXELS / 250, NUMBERS), "run from 0 to 1.02"),
        ((["absent.png"] * 6, NUMBERS), "image 0 cannot be read"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(given, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read_back(given, tmp_path)
    assert not list(tmp_path.iterdir())


def test_images_are_kept_once_and_only_for_a_study(tmp_path):
    def store(labels):
        return stored_arrays(InMemory((PIXELS, labels), "data"), tmp_path, no_progress)

    with store(NUMBERS) as kept:
        (tmp_path / "arrays").mkdir()
        (tmp_path / "arrays" / "study.json").write_text(str(kept))
    written = kept.stat().st_mtime_ns
    with store(NUMBERS) as again, store(sorted(NUMBERS)) as refused:
        assert again == kept != refused
    assert kept.stat().st_mtime_ns == written and not refused.parent.exists()
