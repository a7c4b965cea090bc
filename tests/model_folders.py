import base64
import io
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from bench.cli import main
from bench.config.params import Blueprint
from bench.data.audit import Audit
from bench.export.onnx_file import add_onnx
from bench.families.cnn import CnnParams
from bench.stats.scores import ClassScores, Interval, Scores, TestResult
from bench.store.model_folder import ModelDescription, Preprocessing, write_model
from bench.store.records import Latency
from bench.store.study_folder import StudyFolder
from bench.store.summary import DataSummary, Entry, Picture, Pictures, Run, Summary
from tests.networks import build_network

SPOT_FINDER = CnnParams(conv_layers=1, layer_size=1, pooling_head="max", image_size=16, input_scaling="unit")


def draw_photo(spot=None, size=(40, 40), shade=0):
    """A pale photo, with a dark square whose top left corner is at `spot`."""
    photo = Image.new("RGB", size, (220, 220, 220))
    if spot:
        photo.paste((shade,) * 3, (*spot, spot[0] + 10, spot[1] + 10))
    return photo


def set_to_find_spots(network):
    """The second class's logit is 8 × the greatest darkness − 4, so the tests know every right answer."""
    conv, linear = network.body[1], network.head[-1]
    with torch.no_grad():
        conv.weight.zero_()[0, :, 1, 1] = -1 / conv.in_channels
        conv.bias.fill_(1)
        linear.weight.copy_(torch.tensor([[0.0], [8.0]]))
        linear.bias.copy_(torch.tensor([0.0, -4.0]))


def known_test_result(classes):
    accuracy = Interval(value=0.9, low=0.8012, high=0.9534)
    return TestResult(
        images=60,
        errors=6,
        score=accuracy,
        accuracy=accuracy,
        scores=Scores(loss=0.3, accuracy=0.9, precision=0.9, recall=0.9, f1=0.9),
        per_class=[ClassScores(name=name, images=30, precision=0.9, recall=0.9, f1=0.9) for name in classes],
        confusion=[[27, 3], [3, 27]],
        trained_on=100,
    )


def write_test_model(folder, params=SPOT_FINDER, classes=("clean", "spot"), channels=3, onnx=False, **changes):
    blueprint = Blueprint(
        params=params, channels=channels, classes=len(classes), mean=[120] * channels, deviation=[60] * channels
    )
    torch.manual_seed(0)
    network = build_network(blueprint)
    if params == SPOT_FINDER:
        set_to_find_spots(network)
    else:
        # A last layer that starts at zero would give every image the same answer.
        torch.nn.init.normal_(network.head[-1].weight, std=0.1)
    description = ModelDescription(
        architecture=params.architecture,
        blueprint=blueprint,
        classes=list(classes),
        preprocessing=Preprocessing(size=params.image_size, channels=channels, native_size=(40, 40)),
        temperature=1.0,
        positive=None,
        threshold=None,
        study="spots",
        trial=3,
        training="Set by hand.",
        generated_data=False,
        fingerprint="abc123",
        parameter_count=sum(weight.numel() for weight in network.parameters()),
        backbone_licence=None,
        latency=Latency(milliseconds=0.25, device="cpu", runtime="torch", threads=1, precision="float32"),
        metric="accuracy",
        test=known_test_result(classes),
    ).model_copy(update=changes)
    folder.mkdir(parents=True, exist_ok=True)
    write_model(folder, description, safetensors.torch.save(network.state_dict()))
    if onnx:
        add_onnx(folder)
    return folder


def write_test_study(results, fastest=5, classes=("clean", "spot"), **changes):
    """Trial 3 is the best, and trial 5 the other finalist."""
    folder = StudyFolder(results / "spots")
    for path, trial in ((folder.best, 3), (folder.kept_model(3), 3), (folder.kept_model(5), 5)):
        write_test_model(path, classes=classes, trial=trial, **changes)
    shared = {"architecture": "cnn", "status": "finalist", "trials": 1, "params": SPOT_FINDER, "parameter_count": 32}
    data = DataSummary(
        source="/home/someone/photos",
        fingerprint="abc123",
        generated=changes.get("generated_data", False),
        classes=list(classes),
        counts={"train": [40, 40], "validation": [10, 10], "test": [30, 30]},
        left_out=0,
        channels=3,
        native_size=(40, 40),
        mean=[120] * 3,
        deviation=[60] * 3,
        audit=Audit(),
    )
    summary = Summary(
        name="spots",
        description="",
        data=data,
        metric="accuracy",
        positive=None,
        tolerance=0.01,
        space={},
        trial_counts={"complete": 6},
        ranking=[
            Entry(rank=rank, trial=trial, search_loss=0.1, search_score=0.9, **shared)
            for rank, trial in ((1, 3), (2, 5))
        ],
        fastest=fastest,
        finals=None,
        operating_point=None,
        baselines=[],
        test_uses=1,
        notes=[],
        run=Run(
            command="", finished="", seconds=1, seed=0, workers=1, device="cpu", precision="", system="", versions={}
        ),
    )
    folder.summary.write_text(summary.model_dump_json(), encoding="utf-8")
    folder.manifest.write_text(json.dumps({"format_version": 1, "test_uses": 2}))
    samples = [
        Picture(name=f"{shade}.jpg", label=classes[1], jpeg=base64.b64encode(as_jpeg(shade)).decode())
        for shade in (0, 90, 130, 220)
    ]
    folder.pictures.write_text(Pictures(samples=samples, mistakes=[]).model_dump_json(), encoding="utf-8")
    return folder


def as_jpeg(shade):
    file = io.BytesIO()
    draw_photo((5, 20), shade=shade).save(file, "JPEG")
    return file.getvalue()


@pytest.fixture
def photo():
    return draw_photo


@pytest.fixture
def make_model(tmp_path):
    return lambda **options: write_test_model(tmp_path / "model", **options)


@pytest.fixture
def make_study(tmp_path):
    return lambda **options: write_test_study(tmp_path / "results", **options)


@pytest.fixture(scope="session")
def spot_model(tmp_path_factory):
    """Shared, so no test may change it."""
    return write_test_model(tmp_path_factory.mktemp("spot-model"), onnx=True)


@pytest.fixture
def labelled(tmp_path):
    """Three photos a class. `clean/2.png` has a spot, so it is the one mistake."""
    for name, spots in {"clean": (None, None, (5, 5)), "spot": ((5, 5), (25, 5), (15, 25))}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number, spot in enumerate(spots):
            draw_photo(spot).save(tmp_path / "photos" / name / f"{number}.png")
    return tmp_path / "photos"


@pytest.fixture
def noise():
    return list(np.random.default_rng(0).integers(0, 256, (7, 30, 45, 3), np.uint8))


@pytest.fixture
def command(capsys):
    def run(*arguments):
        main([str(argument) for argument in arguments])
        return capsys.readouterr()

    return run


@pytest.fixture
def refusal(command, capsys):
    """Runs a command that must end with status 2, and returns its last line."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            command(*arguments)
        assert stop.value.code == 2
        return capsys.readouterr().err.splitlines()[-1]

    return run
