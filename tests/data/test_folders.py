import shutil
import unicodedata
import zipfile

import pytest
from PIL import Image

from bench.data import listing
from bench.data.dataset import load_dataset
from bench.report.audit import audit_findings
from bench.system.errors import UserError


def places(dataset):
    """Each folder's class and side."""
    rows = zip(dataset.names, dataset.labels, dataset.given, strict=True)
    return {name.rpartition("/")[0]: (dataset.classes[label], side) for name, label, side in rows}


@pytest.mark.parametrize(
    "expected",
    [
        {"a": ("a", -1), "b": ("b", -1)},
        {"wrap/ped/a": ("a", -1), "wrap/ped/b/wall 1": ("b", -1)},
        {"Train/a": ("a", 0), "Train/b": ("b", 0), "valid/a": ("a", 1), "TEST/b": ("b", 2)},
        {"x_train/x_train/a": ("a", 0), "x_train/x_train/b": ("b", 0), "x_test/x_test/b/deep": ("b", 2)},
        {"train/a": ("a", -1), "train/b": ("b", -1)},
        {"a": ("a", -1), "b": ("b", -1), "test/b": ("b", 2)},
        {"a/train": ("a", 0), "a/test": ("a", 2), "b/train": ("b", 0)},
        {"train": ("train", -1), "test tube": ("test tube", -1), "car": ("car", -1)},
        {"fissuré œ": ("fissuré œ", -1), "裂缝 [b]": ("裂缝 [b]", -1)},
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_layouts(make_folders, expected, zipped):
    path = make_folders(*expected)
    if zipped:
        path = path.with_name(shutil.make_archive(path, "zip", path).rpartition("/")[2])
    assert places(load_dataset(path)) == expected


def test_clutter_is_neither_class_nor_image(make_folders, save_photo):
    root = make_folders("a", "b", "__MACOSX/a", "a/.ipynb_checkpoints")
    for name in (".DS_Store", "a/._0.png", "a/Thumbs.db", "a/notes.txt"):
        (root / name).write_text("clutter")
    save_photo(root / "b/UPPER.JPG")
    dataset = load_dataset(root)
    assert dataset.audit.class_counts == {"a": 2, "b": 3}
    assert not audit_findings(dataset.audit)


def test_what_has_no_class_is_reported(make_folders, save_photo):
    root = make_folders("train/a", "train/b", "test", count=1)
    save_photo(root / "cover.jpg")
    (root / "train/c").mkdir()
    (root / "train/c/0.raw").write_text("raw")
    ignored = load_dataset(root).audit.ignored.examples
    assert [text.split()[0] for text in ignored] == ["cover.jpg", "test/0.png", "train/c/"]


def test_accents_match_however_they_are_stored(make_folders):
    root = make_folders("train/é", "train/b", unicodedata.normalize("NFD", "test/é"))
    assert load_dataset(root).audit.class_counts == {"b": 2, "é": 4}


def test_classes_are_in_natural_order(make_folders):
    assert load_dataset(make_folders("10", "2", "B", "a")).classes == ("2", "10", "a", "B")


def test_a_link_back_up_is_not_followed(make_folders):
    root = make_folders("a", "b")
    (root / "a/up").symlink_to(root)
    assert len(load_dataset(root).names) == 4


def test_separate_test_data_replaces_the_test_folder(make_folders):
    root = make_folders("train/a", "train/b", "test/a")
    dataset = load_dataset(root, test_path=make_folders("b/wall", root="extra"))
    assert places(dataset) == {"train/a": ("a", 0), "train/b": ("b", 0), "test-data/b/wall": ("b", 2)}
    assert dataset.audit.ignored.count == 2


@pytest.mark.parametrize("group_by", ["subfolder", r"wall(\d)"])
def test_groups_reach_across_classes(make_folders, group_by):
    dataset = load_dataset(make_folders("a/wall1", "b/wall1", "a/wall2", "b"), group_by=group_by)
    members = [{name for name, g in zip(dataset.names, dataset.groups, strict=True) if g == x} for x in dataset.groups]
    assert {"a/wall1/0.png", "a/wall1/1.png", "b/wall1/0.png", "b/wall1/1.png"} in members
    assert (len(set(dataset.groups)), dataset.audit.user_groups) == (4, 2)


@pytest.mark.parametrize(
    ("folders", "options", "message"),
    [
        ([], {}, "does not exist"),
        (["a"], {}, "only one class, 'a'"),
        (["."], {}, "have no classes"),
        (["train/a", "train/b", "test/c"], {}, "'c' is in the test data"),
        (["a", "b"], {"group_by": "("}, "no regular expression"),
        (["a", "b"], {"group_by": "subfolder"}, "puts no image in a group"),
    ],
)
def test_mistakes_are_named(make_folders, folders, options, message):
    with pytest.raises(UserError, match=message):
        load_dataset(make_folders(*folders), **options)


def test_a_class_without_images_is_an_error(make_folders):
    root = make_folders("a", "b")
    (root / "c").mkdir()
    archive = root.with_name(shutil.make_archive(root, "zip", root).rpartition("/")[2])
    for path in (root, archive):
        with pytest.raises(UserError, match="class folder c is empty"):
            load_dataset(path)
    (root / "c/0.jpg").touch()
    with pytest.raises(UserError, match="'c' has no readable training image"):
        load_dataset(root)


def test_a_zip_writes_nothing_and_has_limits(make_folders, tmp_path, monkeypatch):
    root = make_folders("a", "b")
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as archive:
        archive.writestr("../a/0.png", (root / "a/0.png").read_bytes())
        archive.writestr("b\\0.png", (root / "b/0.png").read_bytes())
    before = set(tmp_path.rglob("*"))
    assert load_dataset(tmp_path / "odd.zip").classes == ("a", "b")
    assert set(tmp_path.rglob("*")) == before

    (tmp_path / "cut.zip").write_bytes((tmp_path / "odd.zip").read_bytes()[:-40])
    with pytest.raises(UserError, match="not a whole zip"):
        load_dataset(tmp_path / "cut.zip")
    monkeypatch.setattr(listing, "MAX_ARCHIVE_BYTES", 100)
    with pytest.raises(UserError, match="past the limits"):
        load_dataset(tmp_path / "odd.zip")


@pytest.mark.parametrize("folders", [["train", "valid", "test"], ["x/train2017", "x/val2017", "x/extra"]])
def test_folders_named_for_splits_are_never_classes(make_folders, folders):
    with pytest.raises(UserError, match="are splits, and nothing labels"):
        load_dataset(make_folders(*folders))


def test_vehicles_and_letters_are_classes_and_spellings_are_not(make_folders):
    assert load_dataset(make_folders("bus", "train", "tram")).classes == ("bus", "train", "tram")
    letters = make_folders("train/a", "train/Cat", "test/cat", root="other")
    assert load_dataset(letters).audit.spellings.examples == ["'cat' is taken for 'Cat'"]


def test_an_anomaly_set_is_told_what_would_work(make_folders):
    root = make_folders("train/good", "test/good", "test/scratch")
    with pytest.raises(UserError, match=r"only one class, 'good'.*--data on the test/ folder"):
        load_dataset(root)
    assert load_dataset(root / "test").classes == ("good", "scratch")


@pytest.mark.parametrize("name", ["mask/bad/0.png", "ground_truth/0.png", "bad/0_mask.png"])
def test_masks_are_left_out_and_photos_of_masks_are_not(make_folders, name):
    root = make_folders("good", "bad", "with_mask")
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    Image.linear_gradient("L").point(lambda level: 255 * (level > 99)).save(root / name)
    audit = load_dataset(root).audit
    assert (audit.class_counts, audit.ignored.examples) == ({"bad": 2, "good": 2, "with_mask": 2}, [f"{name} (a mask)"])
