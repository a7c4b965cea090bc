import argparse
import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from bench.cli import audit as command
from bench.data.audit import MOST_EXAMPLES, Audit
from bench.data.dataset import load_dataset
from bench.data.grid import picture_shape
from bench.data.hashing import connect
from bench.data.near_copies import find_copies, signatures
from bench.data.split import split_dataset
from bench.report.audit import audit_lines
from bench.system.errors import UserError


def count_groups(images, labels=None):
    images = np.clip(images, 0, 255).astype(np.uint8)
    return len(
        set(find_copies(signatures(images, np.full(len(images), 64)), np.array(labels or [0] * len(images))).turned)
    )


def save_versions(image, folder, stem):
    folder.mkdir(parents=True, exist_ok=True)
    image.resize((image.width // 2, image.height // 2)).save(folder / f"{stem}-resized.png")
    image.save(folder / f"{stem}-resaved.jpg", quality=60)
    ImageEnhance.Brightness(image).enhance(1.2).save(folder / f"{stem}-brighter.jpg")


def test_versions_of_a_photo_form_one_group(make_folders, save_photo):
    root = make_folders("a", "b", count=10)
    save_versions(save_photo(root / "a/x.png", size=(200, 160)), root / "a", "x")
    shutil.copy(root / "a/x.png", root / "b/x-copy.png")
    dataset = load_dataset(root)
    assert len({group for name, group in zip(dataset.names, dataset.groups, strict=True) if "x" in name}) == 1
    assert len(set(dataset.groups)) == 21
    audit = dataset.audit
    assert (audit.exact_copies.count, audit.near_copies.count, audit.conflicts.count) == (1, 3, 1)
    assert "b/x-copy.png is b" in audit.conflicts.examples[0]


def test_plain_surfaces_and_look_alikes_stay_apart():
    random = np.random.default_rng(0)
    noise = random.normal(0, 1, (200, 64, 64, 1))
    assert count_groups(np.linspace(100, 160, 64)[:, None] + 2 * noise) == 200
    assert count_groups(np.arange(200).reshape(-1, 1, 1, 1) + 0 * noise) == 200
    fixture = np.kron(random.integers(60, 200, (8, 8)), np.ones((8, 8)))[..., None]
    parts = fixture + 15 * noise
    assert count_groups(parts) == 200
    assert count_groups(np.concatenate([parts, parts[:1] + 5])) == 200


def test_bursts_stay_whole_and_look_alikes_of_both_classes_do_not():
    random = np.random.default_rng(0)
    scenes = np.kron(random.integers(40, 220, (6, 16, 16)), np.ones((4, 4)))[..., None]
    frames = np.repeat(scenes, 40, axis=0) + random.normal(0, 10, (240, 64, 64, 1))
    assert count_groups(frames, [0] * 120 + [1] * 120) == 6
    assert count_groups(frames, [0, 1] * 120) == 240
    # A fixed camera under which the faulty parts look different.
    assert count_groups(frames[:80], [0] * 40 + [1] * 40) == 80


@pytest.mark.parametrize("turn", Image.Transpose)
def test_a_mirrored_or_turned_copy_of_a_test_photo_is_a_leak(make_folders, turn):
    root = make_folders("train/a", "train/b", "test/a", count=4)
    Image.open(root / "test/a/0.png").transpose(turn).save(root / "train/a/turned.jpg")
    audit = load_dataset(root).audit
    assert audit.turned_copies.count == 1 and audit.leaks.examples == ["train/a/turned.jpg goes with test/a/0.png"]


@pytest.mark.parametrize(
    ("test_names", "leaks"), [(["p0", "p9"], 1), (["p0", "p1"], 0)], ids=["versions", "numbered anew"]
)
def test_roboflows_versions_of_a_photo_stay_together(tmp_path, save_photo, test_names, leaks):
    for side, names in {"train": ["p0", "p1", "p2"], "test": test_names}.items():
        for label, name in [("b", "p0")] + [("a", name) for name in names]:
            if label == "a" or side == "train":
                save_photo(tmp_path / side / label / f"{name}_jpg.rf.0123abcd{len(side)}.jpg")
    audit = load_dataset(tmp_path).audit
    assert (audit.exported_copies.count, audit.leaks.count) == (leaks, leaks)


def test_one_shape_in_two_colours_is_no_copy():
    shape = np.random.default_rng(0).uniform(0, 200, (64, 64, 1))
    assert count_groups([shape * [1, 0.3, 0.3], shape * [0.3, 1, 0.3]]) == 2


def test_connect_follows_chains():
    assert connect(7, np.array([5, 4, 3, 6]), np.array([4, 3, 1, 2])).tolist() == [0, 1, 2, 1, 1, 1, 2]


def test_a_leak_is_reported_and_not_trained_on(make_folders):
    root = make_folders("train/a", "train/b", "test/a", count=4)
    shutil.copy(root / "test/a/0.png", root / "train/a/leak.png")
    dataset = load_dataset(root)
    assert dataset.audit.leaks.examples == ["train/a/leak.png goes with test/a/0.png"]
    split = split_dataset(dataset, validation=0.2, test=0.2, seed=0)
    assert [dataset.names[row] for row in split.left_out] == ["train/a/leak.png"]


def test_lists_are_capped_and_counts_are_true(make_folders):
    root = make_folders("a", "b", count=1)
    for number in range(30):
        shutil.copy(root / "a/0.png", root / f"a/copy{number}.png")
    audit = Audit.model_validate_json(load_dataset(root).audit.model_dump_json())
    assert (audit.exact_copies.count, len(audit.exact_copies.examples)) == (30, MOST_EXAMPLES)
    text = "\n".join(audit_lines(audit))
    assert all(part in text for part in ("32 images in 2 classes", "a has 31 times", "80×60", "and 28 more"))


def run_command(*arguments):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(list(map(str, arguments))))


def test_the_command_names_files_and_draws_a_grid(make_folders, tmp_path, capsys):
    root = make_folders("[red]", "b")
    (root / "b/[bold].jpg").touch()
    run_command(root, "--grid", tmp_path / "grid.png")
    output = capsys.readouterr().out
    assert "[red] (2)" in output
    assert "b/[bold].jpg: empty" in output
    dataset = load_dataset(root)
    cell = picture_shape(dataset.native_size, 96)
    with Image.open(tmp_path / "grid.png") as grid:
        first = np.asarray(grid)[20 : 20 + cell.height, 4 : 4 + cell.width]
    assert np.array_equal(first, dataset.thumbnails([dataset.labels.argmin()], cell)[0])
    with pytest.raises(UserError, match="Cannot write"):
        run_command(root, "--grid", root / "b/0.png/grid.png")


def test_real_digits_are_not_copies(real_data):
    assert load_dataset(real_data / "digits").audit.largest_group == 1


def test_versions_of_real_concrete_are_found(real_data, tmp_path):
    for name in ("Negative", "Positive"):
        for path in sorted((real_data / "cracks/train" / name).iterdir())[:40]:
            with Image.open(path) as image:
                save_versions(image, tmp_path / name, path.stem)
    audit = load_dataset(tmp_path).audit
    assert audit.near_copies.count >= 0.95 * 160
    assert audit.largest_group == 3
