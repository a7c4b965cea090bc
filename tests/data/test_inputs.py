import pickle
import shutil

import pytest

from bench.data.inputs import list_inputs
from bench.data.preprocess import UnreadableImage, load_pixels
from bench.system.errors import UserError


def test_files_folders_and_zips_give_the_same_pixels(make_folders):
    root = make_folders("cats/young", count=1)
    photo = root / "cats/young/0.png"
    shutil.make_archive(root, "zip", root)
    inputs = pickle.loads(pickle.dumps(list_inputs([photo, root, root.with_suffix(".zip")])))
    assert [item.name for item in inputs] == [str(photo), str(photo), str(root.parent / "photos.zip/cats/young/0.png")]
    assert [item.label_hints for item in inputs] == [("young",), *[("young", "cats", "photos")] * 2]
    assert all((load_pixels(item.source(), (8, 8), 3) == load_pixels(photo, (8, 8), 3)).all() for item in inputs)


def test_a_file_that_has_gone_is_unreadable(make_folders):
    root = make_folders("a", count=1)
    (item,) = list_inputs([root])
    (root / "a/0.png").unlink()
    with pytest.raises(UnreadableImage, match="No such file"):
        item.source()


def test_nothing_to_predict_on(tmp_path):
    with pytest.raises(UserError, match="holds no images"):
        list_inputs([tmp_path])
    with pytest.raises(UserError, match="does not exist"):
        list_inputs([tmp_path / "absent"])
