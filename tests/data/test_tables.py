import gzip
import shutil
import struct

import numpy as np
import pytest

from bench.config.params import Shape
from bench.data import files
from bench.data.dataset import load_dataset
from bench.data.inputs import list_inputs
from bench.data.preprocess import load_pixels
from bench.data.readers.delimited import read_rows
from bench.system.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 4, 4), np.uint8)
LABELS = ["007", "NA", "é"] * 2
ROWS = [[label, *map(str, image.ravel())] for label, image in zip(LABELS, IMAGES, strict=True)]
HEADER = ["label", *(f"pixel{number}" for number in range(16))]
EXPECTED = sorted(zip(LABELS, IMAGES.reshape(6, -1).tolist(), strict=True))


def table(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def written(path, content):
    path.parent.mkdir(exist_ok=True)
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def contents(dataset):
    pixels = (
        dataset.pixels(Shape(dataset.native_size[0], dataset.native_size[0]))
        .open()
        .reshape(len(dataset.labels), -1)
        .tolist()
    )
    return sorted(zip([dataset.classes[label] for label in dataset.labels], pixels, strict=True))


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


FORMS = {
    "bare": table(ROWS),
    "header": table([HEADER, *ROWS]),
    "excel": "\ufeff" + table([HEADER, *ROWS], ";", "\r\n"),
    "tabs": table(ROWS, "\t", "\r"),
    "spaces": table([HEADER, *ROWS], ", "),
    "quotes": table([[f'"{cell}"' for cell in row] for row in [HEADER, *ROWS]]),
    "title": table([["Digits, 2024"], [], *ROWS[:3], [""] * 17, *ROWS[3:], []]),
    "title and header": table([["Digits", *[""] * 16], HEADER, *ROWS]),
    "label last": table([[*row[1:], row[0]] for row in [HEADER, *ROWS]]),
    "columns reversed": table([row[::-1] for row in [HEADER, *ROWS]]),
    "units": table([HEADER, ["", *["grey"] * 16], *ROWS]),
    "other columns": table([["digit", *HEADER[1:], "notes"], *([*row, "ok"] for row in ROWS)]),
    "trailing comma": table([[*row, ""] for row in ROWS]),
    "pandas": table([["", "Label", *map(str, range(16))], *([str(n), *row] for n, row in enumerate(ROWS))]),
    "ids": table([["id", *HEADER], *([str(n), *row] for n, row in enumerate(ROWS))]),
    "fractions": table([[row[0], *(f"{int(cell) / 255:.4f}" for cell in row[1:])] for row in ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_pixel_table_reads_alike(tmp_path, form):
    assert contents(load_dataset(written(tmp_path / "pixels.csv", FORMS[form]))) == EXPECTED


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)], ids=["interleaved", "planar"])
def test_rgb_rows(tmp_path, axes):
    images = (IMAGES[..., None] // 16 + np.array([200, 100, 0])).astype(np.uint8)
    rows = [[label, *map(str, row.ravel())] for label, row in zip(LABELS, images.transpose(axes), strict=True)]
    dataset = load_dataset(written(tmp_path / "rgb.csv", table(rows)))
    assert contents(dataset) == sorted(zip(LABELS, images.reshape(6, -1).tolist(), strict=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table([*ROWS, ROWS[0][:9]]), "line 7 has 9 columns"),
        (table([HEADER, ROWS[0], [*ROWS[1][:-1], "256"]]), "line 3, column 17: '256'"),
        (table([*ROWS, [*ROWS[1][:-1], "nan"]]), "line 7, column 17: 'nan'"),
        (table([*ROWS, [*ROWS[1][:-1], ""]]), "line 7, column 17: ''"),
        (table([row[:-2] for row in ROWS]), "not a label and the pixels of a square"),
        (table([row[1:] for row in ROWS]), "have no labels"),
        (table([HEADER]), "neither rows of pixels"),
        ("", "neither rows of pixels"),
        (table(ROWS).encode("cp1252"), "CSV UTF-8"),
        (table(ROWS).encode("utf-16"), "CSV UTF-8"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        load_dataset(written(tmp_path / "pixels.csv", content))


def test_a_cut_or_oversized_gzip_is_refused(tmp_path, monkeypatch):
    path = written(tmp_path / "a.csv.gz", table(ROWS * 100))
    (tmp_path / "cut.csv.gz").write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"Cannot read cut\.csv\.gz"):
        load_dataset(tmp_path / "cut.csv.gz")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(UserError, match="larger than the limit"):
        load_dataset(path)


def test_file_names_give_the_sides(tmp_path):
    written(tmp_path / "d/mnist_train_small.csv.gz", table(ROWS[:4]))
    written(tmp_path / "d/mnist_train_small.csv", table(ROWS[:4]))
    written(tmp_path / "d/notes.csv", "who,when\nme,today\n")
    written(tmp_path / "d/mnist_test.csv", table(ROWS[4:]))
    shutil.make_archive(tmp_path / "d", "zip", tmp_path / "d")
    for path in (tmp_path / "d", tmp_path / "d.zip"):
        dataset = load_dataset(path)
        assert contents(dataset) == EXPECTED
        assert sorted(np.array(dataset.names)[dataset.given == 2]) == ["mnist_test.csv:1", "mnist_test.csv:2"]
    assert load_dataset(tmp_path / "d/mnist_test.csv").given.tolist() == [-1, -1]


def test_idx(tmp_path):
    for name, part in (("train", slice(4)), ("t10k", slice(4, 6))):
        written(tmp_path / f"{name}-images-idx3-ubyte.gz", idx(IMAGES[part]))
        written(tmp_path / f"{name}-labels-idx1-ubyte.gz", idx(np.arange(6)[part] % 2))
    dataset = load_dataset(tmp_path)
    assert contents(dataset) == sorted(zip("010101", IMAGES.reshape(6, -1).tolist(), strict=True))
    assert dataset.audit.given_counts == {"train": 4, "test": 2}
    assert len(load_dataset(tmp_path / "train-images-idx3-ubyte.gz").labels) == 4
    assert (
        dataset.pixels(Shape(9, 9)).open()[0] == load_pixels(dataset.pixels(Shape(4, 4)).open()[0], (9, 9), 1)
    ).all()

    written(tmp_path / "t10k-labels-idx1-ubyte.gz", idx(np.arange(3)))
    with pytest.raises(UserError, match=r"2 images, but .* 3 labels"):
        load_dataset(tmp_path)
    written(tmp_path / "t10k-images-idx3-ubyte.gz", idx(IMAGES)[:-1])
    with pytest.raises(UserError, match="not a whole IDX file"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("path", ["images/{}.png", r".\images\{}.png", "{}.png", "{}"])
def test_a_list_of_photos(make_folders, path):
    root = make_folders("images", count=5)
    cells = [("007", "train", "x"), ("NA", "Train", "x"), ("007", "val", ""), ("NA", "test", "")]
    rows = [[label, path.format(number), split, group] for number, (label, split, group) in enumerate(cells)]
    rows.append(["NA", "gone.png", "train", ""])
    written(root / "labels.csv", "\ufeffSurvey\n\n" + table([["Label", "File name", "Split", "Group"], *rows], ";"))
    shutil.make_archive(root, "zip", root.parent, root.name)
    for source in (root / "labels.csv", root, root.with_suffix(".zip")):
        dataset = load_dataset(source)
        order = np.argsort(dataset.names)
        assert [dataset.classes[label] for label in dataset.labels[order]] == ["007", "NA", "007", "NA"]
        assert dataset.given[order].tolist() == [0, 0, 1, 2]
        assert dataset.groups[order[0]] == dataset.groups[order[1]] != dataset.groups[order[2]]
        assert "gone.png" in dataset.audit.unreadable.examples[0]
    assert "4.png (not in" in dataset.audit.ignored.examples[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n0.png,x\n", "may be a/0.png or b/0.png"),
        ("path,label\nc/0.png,x\n", "No photo listed"),
        ("path,label,split\na/0.png,x,holdout\n", "line 2: the split is 'holdout'"),
        ("path,label\na/0.png,cracked, badly\n", "line 2 has more cells"),
    ],
)
def test_faults_of_a_list_are_named(make_folders, text, message):
    with pytest.raises(UserError, match=message):
        load_dataset(written(make_folders("a", "b") / "labels.csv", text))


def test_saved_predictions_are_not_taken_for_labels(make_folders):
    root = make_folders("a", "b")
    written(root / "out.csv", "path,label,confidence\na/0.png,b,0.9\nb/0.png,a,0.9\n")
    assert load_dataset(root).audit.class_counts == {"a": 2, "b": 2}


def test_read_rows(tmp_path):
    path = written(tmp_path / "trials.csv", '\ufeffrate; note\r\n;\r\n0,5;"two\r\nlines"\r\n\r\n 1,5 ;x\r\n')
    assert read_rows(path) == [(1, ["rate", "note"]), (3, ["0,5", "two\r\nlines"]), (6, ["1,5", "x"])]
    with pytest.raises(UserError, match="No such file"):
        read_rows(tmp_path / "absent.csv")


@pytest.mark.parametrize("rows", [ROWS, [HEADER[1:], *(row[1:] for row in ROWS)], [row[1:] for row in ROWS]])
def test_tables_as_inputs_need_no_labels(tmp_path, rows):
    inputs = list_inputs([written(tmp_path / "new.csv", table(rows))])
    assert [item.label_hints for item in inputs] == [(label,) if rows is ROWS else () for label in LABELS]
    assert (np.stack([load_pixels(item.source(), (4, 4), 1)[..., 0] for item in inputs]) == IMAGES).all()
