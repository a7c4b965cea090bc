"""Tables of labels, as their makers write them."""

import json
import shutil

import pytest

from bench.config.study_file import read_study_file
from bench.data.dataset import load_dataset
from bench.data.inputs import list_inputs
from bench.data.samples import Columns
from bench.report.audit import audit_lines
from bench.system.errors import UserError
from tests.studies import command

LABELS = ["cat", "dog"] * 4


def lines(header, row, labels=LABELS):
    rows = (
        row.format(n=n, label=label, cat=int(label == "cat"), dog=int(label == "dog"), pair=n // 4)
        for n, label in enumerate(labels)
    )
    return "\n".join([header, *rows]).lstrip("\n")


def read(path, /, **columns):
    dataset = load_dataset(path, columns=Columns(**columns))
    return {
        name: (dataset.classes[label], side)
        for name, label, side in zip(dataset.names, dataset.labels, dataset.given, strict=True)
    }


def expected(folder="images", side=-1):
    return {f"{folder}/{n}.png": (label, side) for n, label in enumerate(LABELS)}


@pytest.fixture
def root(make_folders):
    return make_folders("images", count=len(LABELS))


FORMS = {
    "train.csv": lines("id,species,a,b,c,d", "{n},{label},0.{n}1,0.{n}2,1.{n}5,2.{n}5"),
    "floats.csv": lines(",image_id,kind", "9{n},{n}.0,{label}"),
    "label first.tsv": lines("kind\tsource", "{label}\t{n}.png"),
    "one-hot.csv": lines("image,cat,dog", "{n},{cat}.0,{dog}.0"),
    "_classes.csv": lines("filename, Unlabeled, cat, dog, notes", "images/{n}.png, 0, {cat}, {dog}, seen"),
    "lists.csv": lines("id,tags", "{n},['{label}']"),
    "metadata.jsonl": lines("", '{{"file_name": "images/{n}.png", "label": "{label}", "extra": [1, {n}]}}'),
    "minimal.json": json.dumps([{"image": f"/data/upload/1/{n}.png", "choice": x} for n, x in enumerate(LABELS)]),
    "list.txt": lines("", "{n}.png {label}"),
    "ids.txt": lines("", "{n} {label}"),
    "boxes after.txt": lines("", "{n}.png\t{label}\t{n}\t3\t6{pair}\t63"),
    "upload.csv": lines(
        "annotator,defect,id,image,lead_time", "{pair},{label},{n},/data/upload/3/0a1b2c3d-{n}.png,1.5"
    ),
    "storage.csv": lines("choice,image", "{label},/data/local-files/?d=my%20site/images/{n}.png"),
    "windows.csv": lines("path,label", "C:\\Users\\me\\line 2\\images\\{n}.png,{label}"),
    "addresses.csv": lines("url,label", "https://example.org/a/{n}.png?size=2,{label}"),
    "spellings.csv": lines("path,label", "{n}.png,{label}", ["CAT", "Dog", *LABELS[2:]]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_labels_to_training_and_prediction(root, name):
    (root / name).write_text(FORMS[name])
    archive = root.with_name(shutil.make_archive(root, "gztar", root).rpartition("/")[2])
    for path in (root / name, root, archive):
        assert read(path) == expected()
        assert [item.label_hints[0].lower() for item in list_inputs([path])] == LABELS
    assert name in audit_lines(load_dataset(root).audit)[0]


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("{side}/_classes.csv", lines("filename, cat, dog", "{n}.png, {cat}, {dog}")),
        ("{side}/metadata.csv", lines("file_name,animal", "{n}.png,{label}")),
        ("{side}.txt", lines("", "{n}.png {label}")),
        ("lists/{side}.csv", lines("id,label", "{n},{label}")),
    ],
)
def test_a_table_for_each_split(make_folders, place, text):
    root = make_folders("train", "valid", "test", count=len(LABELS))
    for side in ("train", "valid", "test"):
        (table := root / place.format(side=side)).parent.mkdir(exist_ok=True)
        table.write_text(text)
    assert read(root) == expected("train", 0) | expected("valid", 1) | expected("test", 2)


def test_a_competitions_unlabelled_test_set_and_blank_form_are_not_used(make_folders):
    root = make_folders("train_images", "test_images", count=len(LABELS))
    (root / "train.csv").write_text(lines("id,site,target", "{n},s{pair},{label}"))
    (root / "test.csv").write_text(lines("id,site", "{n},s{pair}"))
    (root / "sample_submission.csv").write_text(lines("id,target", "{n},cat"))
    assert read(root) == expected("train_images")
    assert [item.name for item in list_inputs([root / "test.csv"])] == [str(root / n) for n in expected("test_images")]


def test_a_split_without_a_table_may_have_class_folders_or_no_labels(make_folders):
    root = make_folders("train/cat/images", "train/dog/images", "val/images", "test/images", count=len(LABELS))
    (root / "val/annotations.txt").write_text(lines("", "{n}.png\t{label}\t0\t0\t9\t9"))
    (root / "train/cat/boxes.txt").write_text(lines("", "{n}.png\t{pair}\t0\t9\t9"))
    audit = load_dataset(root).audit
    assert (audit.given_counts, audit.ignored.count) == ({"train": 16, "validation": 8}, 8)


def test_a_path_from_elsewhere_never_takes_another_photo_of_its_name(make_folders):
    root = make_folders("lot1", count=2)
    rows = [r"D:\x\lot1\0.png,cat", r"D:\x\lot1\1.png,dog", r"D:\x\lot2\0.png,dog"]
    (root / "labels.csv").write_text("\n".join(["path,label", *rows]))
    assert read(root) == {"lot1/0.png": ("cat", -1), "lot1/1.png": ("dog", -1)}
    assert "lot2" in load_dataset(root).audit.unreadable.examples[0]


def test_ambiguous_columns_are_named_and_settled_by_options_or_the_study_file(root, tmp_path):
    (table := root / "data.csv").write_text(lines("before,after,site,grade", "{n}.png,{n}.png,s{pair},{label}"))
    with pytest.raises(UserError, match=r"'before' or 'after'.*--path-column"):
        read(table)
    with pytest.raises(UserError, match=r"column 'site' or column 'grade'.*--label-column"):
        read(root, path="after")
    with pytest.raises(UserError, match=r"--label-column grad is no column.*site, grade"):
        read(root, path="after", label="grad")
    assert read(table, path="after", label="Grade") == read(root, path="2", label="4") == expected()

    options = ["--path-column", "after", "--label-column", "grade"]
    assert "names in column 'after' and their labels in column 'grade'" in command("audit", root, *options)
    command("init", root, "--out", tmp_path / "study.toml", *options)
    data = read_study_file(tmp_path / "study.toml").data
    assert (data.path_column, data.label_column) == ("after", "grade")
    warnings = []
    assert len(list_inputs([root], warn=warnings.append)) == len(LABELS) and "--path-column" in warnings[0]


def test_class_folders_outrank_an_untitled_column_unless_they_may_be_batches(make_folders):
    def with_table(*folders, root):
        home = make_folders(*folders, count=4, root=root)
        rows = [f"{folder}/{n}.png,{LABELS[n]}" for folder in folders for n in range(4)]
        (home / "about.csv").write_text("\n".join(["file,seen", *rows]))
        return home

    plain = load_dataset(with_table("a", "b", root="plain"))
    assert plain.classes == ("a", "b") and "about.csv lists the photos too" in plain.audit.layout
    batches = with_table("images/lot1", "images/lot2", root="batches")
    with pytest.raises(UserError, match=r"Both about\.csv and the folders in images/"):
        load_dataset(batches)
    assert load_dataset(batches, columns=Columns(label="folder")).classes == ("lot1", "lot2")
    assert load_dataset(batches, columns=Columns(label="seen")).classes == ("cat", "dog")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", lines("id,cat,dog,x,y", "{n},1,{dog},0,0"), "line 3 has the labels 'cat' and 'dog'"),
        ("a.csv", lines("id,label", "{n},{label}", [*LABELS[1:], "cat|dog"]), "line 9 has the labels 'cat' and 'dog'"),
        ("a.jsonl", lines("", '{{"image": "{n}.png", "choice": {{"choices": ["a", "b"]}}}}'), "line 1 has the labels"),
        ("a.csv", lines("path,label", "{pair}.png,{label}"), "2 photos under several labels"),
        ("a.csv", lines("filename,class,xmin,ymin,xmax,ymax", "{n}.png,{label},1,2,3,4"), "has boxes"),
        ("a.jsonl", lines("", '{{"file_name": "images/{n}.png", "objects": {{"bbox": [[{n}]]}}}}'), "has boxes"),
        ("labels/0.txt", "0 0.5 0.5 0.2 0.1", "detection set.*YOLO"),
        ("notes/0.xml", "<annotation><object><bndbox>", "detection set.*Pascal VOC"),
        ("_annotations.coco.json", '{"images": [], "annotations": [{"bbox": [1]}]}', "detection set.*COCO"),
        ("labels.csv", "path,label", "a header and no rows"),
        ("labels.csv", "", "is empty"),
        ("a.csv", lines("id,kind", "x{n},{label}"), r"a\.csv gives none"),
    ],
)
def test_what_is_not_one_label_an_image_is_refused_by_name(root, name, text, message):
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(text)
    with pytest.raises(UserError, match=message):
        load_dataset(root)
