"""Parquet files and tar archives."""

import io
import json
import tarfile
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from bench.config.params import Shape
from bench.data.dataset import load_dataset
from bench.data.inputs import list_inputs
from bench.data.samples import Columns
from bench.system.errors import UserError


@pytest.fixture
def photos(make_folders):
    return make_folders("train/cat", "train/dog", "test/cat", "test/dog")


def write_parquet(file, photos, **columns):
    """As `datasets` does: a struct of bytes and path, and the class names in the schema's metadata."""
    features = {title: {"names": ["cat", "dog"], "_type": "ClassLabel"} for title in columns if "label" in title}
    images = [{"bytes": photo.read_bytes(), "path": photo.name} for photo in photos]
    file.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(pyarrow.table({"img": images} | columns, metadata=metadata), file)
    return file


def test_parquet_files_are_the_same_data_as_the_folders_they_were_made_from(photos, tmp_path):
    for side in ("train", "test"):
        write_parquet(
            tmp_path / f"hub/data/{side}-00000-of-00001.parquet", sorted(photos.glob(f"{side}/*/*")), label=[0, 0, 1, 1]
        )
    dataset, folders = load_dataset(tmp_path / "hub"), load_dataset(photos)
    assert dataset.fingerprint == folders.fingerprint and "column 'img'" in dataset.audit.layout
    assert (dataset.thumbnails(range(8), Shape(9, 9)) == folders.thumbnails(range(8), Shape(9, 9))).all()
    assert [item.label_hints[0] for item in list_inputs([tmp_path / "hub"])] == ["cat", "cat", "dog", "dog"] * 2


def test_hidden_labels_rival_columns_and_cut_files(photos, tmp_path):
    files = sorted(photos.glob("train/*/*"))
    assert load_dataset(write_parquet(tmp_path / "a.parquet", files, label=[0, -1, 1, 1])).audit.ignored.count == 1
    two = write_parquet(tmp_path / "b.parquet", files, fine_label=[0, 1, 0, 1], coarse_label=[0, 0, 0, 1])
    with pytest.raises(UserError, match=r"--label-column.*fine_label, coarse_label"):
        load_dataset(two)
    assert load_dataset(two, columns=Columns(label="coarse_label")).audit.class_counts == {"cat": 3, "dog": 1}
    with pytest.raises(UserError, match="line 2 has the labels 'cat' and 'dog'"):
        load_dataset(write_parquet(tmp_path / "c.parquet", files, labels=[[0], [0, 1], [1], [1]]))
    with pytest.raises(UserError, match="has boxes"):
        load_dataset(write_parquet(tmp_path / "d.parquet", files, objects=[{"bbox": [1]}] * 4))
    two.write_bytes(two.read_bytes()[:-9])
    with pytest.raises(UserError, match="not a whole Parquet file"):
        load_dataset(two)


@pytest.mark.parametrize(("name", "mode"), [("a.tar", "w"), ("a.tar.gz", "w:gz"), ("a.tgz", "w:gz")])
def test_a_tar_is_read_like_its_folder_and_writes_nothing_beside_it(photos, tmp_path, name, mode):
    with tarfile.open(tmp_path / name, mode) as archive:
        archive.add(photos, "../wrapped")
        link = tarfile.TarInfo("../wrapped/train/cat/outside.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(photos / "test/dog/0.png")
        archive.addfile(link, io.BytesIO())
    before = set(tmp_path.rglob("*"))
    assert load_dataset(tmp_path / name).fingerprint == load_dataset(photos).fingerprint
    assert set(tmp_path.rglob("*")) == before

    whole = (tmp_path / name).read_bytes()
    for length in (512 * 3, len(whole) // 2):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(UserError, match="not a whole tar"):
            load_dataset(tmp_path / name)


def test_a_zip_by_deflate64_is_refused_in_one_line(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/0.png", b"x")
        archive.filelist[0].compress_type = 9
    with pytest.raises(UserError, match=r"deflate64.*unpack it"):
        load_dataset(tmp_path / "a.zip")
