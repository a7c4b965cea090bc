import sys

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import bench
from bench.export.batch_scan import is_image_by_image
from bench.system import user_code
from tests.studies import ROOT, SmallStudy, run_program

NETWORK = """
from torch import nn

def build(channels, classes, height, width, layer_size, kernel):
    conv = nn.Conv2d(channels, layer_size, kernel, padding=kernel // 2)
    assert kernel != 7, "too wide"
    return nn.Sequential(conv, nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(layer_size, classes))
"""
SPACE = """
families = ["custom"]

[custom]
build = "nets.py:build"
layer_size = 8
learning_rate = 0.03
epochs = 8
image_size = 16
batch_size = 16
flips = "none"
start = [{ kernel = 3 }, { kernel = 7 }, { kernel = 5 }]

[custom.arguments]
kernel = [3, 5, 7]
"""


def own_study(home, data):
    study = SmallStudy(home, data)
    study.file.write_text(SPACE)
    (home / "nets.py").write_text(NETWORK)
    return study


@pytest.fixture
def own(tmp_path, stripes):
    return own_study(tmp_path, stripes)


@pytest.fixture(scope="module")
def searched(tmp_path_factory, stripes):
    study = own_study(tmp_path_factory.mktemp("own"), stripes)
    study.summary = study.run(trials=2)
    return study


def rewrite(study, old, new):
    assert old in NETWORK
    (study.home / "nets.py").write_text(NETWORK.replace(old, new))


def test_it_is_searched_by_its_own_arguments_and_has_finals(searched):
    summary = searched.summary
    assert {entry.architecture for entry in summary.finalists} == {
        f"nets.build size 8 kernel {kernel} 16px" for kernel in (3, 5)
    }
    assert summary.best.test.accuracy.value > 0.8
    assert summary.best.parameter_count == 8 * (3 * summary.best.params.kernel**2 + 1) + 18
    assert "kernel" in (searched.folder().path / "trials.csv").read_text().splitlines()[0].split(",")


def test_a_fault_fails_its_trial_and_shows_the_users_line(searched):
    [failed] = [trial for trial in searched.trials() if trial.state == "failed"]
    assert 'nets.py, line 6, `assert kernel != 7, "too wide"`: AssertionError: too wide' in failed.error


def test_changed_code_is_noticed_but_a_comment_is_not(searched):
    rewrite(searched, "from torch", "# Now with a comment.\nfrom torch")
    assert searched.run(trials=2).best == searched.summary.best
    rewrite(searched, "nn.ReLU()", "nn.Tanh()")
    with pytest.raises(bench.UserError, match="code"):
        searched.run(trials=3)


def test_the_export_predicts_in_a_process_without_the_code(searched, tmp_path):
    bench.export_model("small", tmp_path / "model", results=searched.results)
    assert not is_image_by_image(onnx.load(tmp_path / "model/model.onnx"))
    assert [file.name for file in (tmp_path / "model").iterdir() if b"too wide" in file.read_bytes()] == []
    done = run_program(
        "predict", tmp_path / "model", searched.data / "down/0-1.png", "--show", "maps.png", cwd=tmp_path
    )
    assert done.stdout.splitlines()[1].endswith("yes") and (tmp_path / "maps.png").is_file()


def test_the_torch_module_needs_the_function(searched):
    noise = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3))
    model, names = bench.load_model(searched.folder().best), {}
    with pytest.raises(bench.UserError, match="holds no code"):
        model.torch_module()
    exec(NETWORK, names)
    logits = model.torch_module(build=names["build"])(torch.tensor(noise).permute(0, 3, 1, 2).float())
    expected = model.probabilities(noise.astype(np.uint8))
    assert (logits / model.description.temperature).softmax(1).detach().numpy() == pytest.approx(expected, abs=1e-4)


def test_a_callable_that_uses_view_and_a_baseline_from_a_file(own):
    class Flat(nn.Module):
        def __init__(self, channels, classes):
            super().__init__()
            self.conv, self.out = nn.Conv2d(channels, 4, 3), nn.LazyLinear(classes)

        def forward(self, images):
            return self.out(self.conv(images).relu().view(len(images), -1))

    own.file.write_text(
        'families = ["custom"]\n[custom]\nimage_size = 16\nepochs = 2\nflips = "none"\n'
        '[[baseline]]\nname = "ours"\nbuild = "nets.py:build"\nlayer_size = 4\nimage_size = 16\nepochs = 1\n'
        "arguments = { kernel = 3 }\n"
    )
    summary = own.run(trials=1, custom=Flat, baselines=True)
    assert "Flat" in summary.best.architecture
    assert summary.baselines[0].test.images == summary.best.test.images
    assert len(bench.load_model(own.folder().best).predict(own.data)) == 80


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def build(", "def built(", "no function 'build': did you mean 'built'"),
        ("from torch import nn", "import torchh", r"nets.py, line 2, `import torchh`: ModuleNotFoundError"),
        ("kernel):", "kernel)", "nets.py, line 4.*SyntaxError"),
        ("layer_size, kernel):", "layer_size):", "takes no argument 'kernel'"),
        ("kernel):", "kernel, depth):", "needs 'depth'"),
    ],
)
def test_code_that_cannot_serve_is_refused_before_anything_is_stored(own, old, new, message):
    rewrite(own, old, new)
    with pytest.raises(bench.UserError, match=message):
        own.run(trials=1)
    assert not own.folder().manifest.exists()


def test_the_digest_follows_a_neighbouring_module(tmp_path):
    (tmp_path / "nets.py").write_text("from blocks import width\ndef build(): return width()\n")

    def digest(value):
        (tmp_path / "blocks.py").write_text(f"def width(): return {value}\n")
        return user_code.register(user_code.find_function("nets.py:build", tmp_path)).digest

    assert digest(1) != digest(200) and "blocks" not in sys.modules


def test_the_shipped_example_gives_logits():
    build = user_code.find_function("residual.py:build", ROOT / "search_spaces")
    assert build(3, 5, conv_layers=2, layer_size=4)(torch.zeros(2, 3, 20, 30)).shape == (2, 5)
