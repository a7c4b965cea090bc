import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from bench.store.weights import FinalistWeights, link_or_copy, read_weights
from bench.system.errors import UserError

BLOCKS = {f"block{n}": np.random.default_rng(n).normal(size=(512, 512)).astype(np.float32) for n in range(3)}
NETWORKS = {
    7: {"block0": BLOCKS["block0"], "head": np.ones(3, np.float32), "steps": np.array(5)},
    2: BLOCKS | {"head": np.ones(4, np.float32), "steps": np.array(5)},
    4: BLOCKS | {"block1": BLOCKS["block1"] + 1, "head": np.zeros(4, np.float32)},
    9: {"head": np.ones(3, np.float32)},
}


@pytest.fixture
def finalists(tmp_path):
    """One backbone cut at two depths, a fine-tuned copy, and a small network."""
    shared = FinalistWeights()
    for trial, weights in NETWORKS.items():
        (tmp_path / str(trial)).mkdir()
        (tmp_path / f"{trial}/model.safetensors").write_bytes(shared.to_store(trial, safetensors.numpy.save(weights)))
    return tmp_path


def test_each_tensor_is_stored_once_and_every_finalist_reads_back_whole(finalists, monkeypatch):
    stored = sum(file.stat().st_size for file in finalists.glob("*/*"))
    assert stored == pytest.approx(4 * BLOCKS["block0"].nbytes, rel=0.01)
    for trial, weights in NETWORKS.items():
        monkeypatch.chdir(finalists / str(trial))
        assert safetensors.numpy.save(read_weights(Path())) == safetensors.numpy.save(weights)


def test_a_lender_that_is_gone_or_changed_is_named(finalists):
    safetensors.numpy.save_file({"block0": BLOCKS["block1"]}, finalists / "7/model.safetensors")
    with pytest.raises(UserError, match=r"7.model.safetensors.*export --trial"):
        read_weights(finalists / "2")
    shutil.rmtree(finalists / "7")
    with pytest.raises(UserError, match="missing or has changed"):
        read_weights(finalists / "4")
    assert read_weights(finalists / "9").keys() == {"head"}


def test_without_hard_links_a_file_is_copied(finalists, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr("os.link", refuse)
    link_or_copy(finalists / "7/model.safetensors", finalists / "copy")
    assert (finalists / "copy").read_bytes() == (finalists / "7/model.safetensors").read_bytes()
