import io
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import bench
from bench.export.onnx_file import add_onnx
from bench.families.cnn import CnnParams
from bench.families.pretrained import PretrainedParams
from bench.predict.model import Prediction, load_model
from bench.predict.runtime import OnnxRuntime
from bench.predict.torch_runtime import TorchRuntime
from bench.system.errors import UserError
from bench.system.processes import usable_cores
from bench.system.threads import map_batches


def edit_description(folder, **changes):
    file = folder / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_every_kind_of_image_gets_the_same_prediction(spot_model, photo, tmp_path):
    image, path = photo((5, 5)), tmp_path / "spot.png"
    image.save(path)
    model = bench.load_model(spot_model)
    expected = model.predict(image)
    assert isinstance(expected, Prediction)
    assert (expected.label, expected.confidence) == ("spot", expected.probabilities["spot"])
    array = np.asarray(image)
    for source in (
        path,
        str(path),
        path.read_bytes(),
        io.BytesIO(path.read_bytes()),
        array,
        array / 255,
        array[..., 0],
    ):
        assert model.predict(source) == expected


def test_several_images_give_a_list_in_their_order(spot_model, photo):
    images = [photo((5, 5)) if number % 3 else photo() for number in range(700)]
    expected = ["spot" if number % 3 else "clean" for number in range(700)]
    model = load_model(spot_model)
    for batch in (images, iter(images), np.stack(images), np.stack(images)[..., 0]):
        assert [prediction.label for prediction in model.predict(batch)] == expected
    assert model.predict([]) == []
    assert model.probabilities(images[0]).shape == (1, 2)


def test_one_unloaded_pil_image_may_be_given_many_times(spot_model, photo, tmp_path):
    photo((5, 5), size=(60, 60)).resize((1500, 1500)).save(tmp_path / "large.png")
    with Image.open(tmp_path / "large.png") as image:
        assert {prediction.label for prediction in load_model(spot_model).predict([image] * 4)} == {"spot"}


def test_evidence_at_the_edge_of_a_long_photo_is_not_cropped(spot_model, photo):
    assert load_model(spot_model).predict(photo((0, 0), size=(80, 20))).label == "spot"


@pytest.mark.parametrize("onnx", [False, True])
def test_the_temperature_divides_the_logits(make_model, onnx):
    probabilities = load_model(make_model(temperature=2.0, onnx=onnx)).probabilities(Image.new("RGB", (9, 9)))
    assert probabilities.dtype == np.float32
    assert probabilities[0, 1] == pytest.approx(1 / (1 + np.exp(-4 / 2)), abs=1e-6)


def test_the_stored_threshold_applies_unless_overridden(make_model, photo):
    folder, faint = make_model(positive="spot", threshold=0.2), photo((5, 5), shade=150)
    model = load_model(folder)
    prediction = model.predict(faint)
    assert prediction.label == "spot" and 0.2 < prediction.confidence < 0.5
    assert model.predict(faint, threshold=0.5).label == "clean"
    assert model.predict(photo(), threshold=0).label == "spot"
    assert load_model(folder, positive="clean").description.threshold is None


def test_bad_thresholds_and_images_are_refused(spot_model, photo):
    model = load_model(spot_model)
    with pytest.raises(UserError, match="positive"):
        model.predict(photo(), threshold=0.3)
    with pytest.raises(UserError, match="from 0 to 1"):
        model.predict(photo(), threshold=30)
    with pytest.raises(UserError, match=r"missing\.jpg"):
        model.predict([photo(), "missing.jpg"])
    with pytest.raises(UserError, match="channels last"):
        model.predict(np.zeros((2, 3, 16, 16)))


def test_a_study_folder_means_its_best(make_study):
    assert load_model(make_study().path).description.trial == 3


@pytest.mark.parametrize(
    ("params", "channels"),
    [
        (CnnParams(dense_layers=2, image_size=9), 1),
        (CnnParams(conv_layers=5, layer_size=4, image_size=29, normalisation="batch", pooling_head="max"), 3),
        (
            CnnParams(
                conv_layers=2, dense_layers=1, image_size=21, padding="valid", normalisation="batch", dropout=0.5
            ),
            1,
        ),
        (CnnParams(conv_layers=2, convs_per_layer=2, image_size=15, pooling_head="average"), 3),
        (PretrainedParams(backbone="test_efficientnet.r160_in1k", image_size=32), 1),
        (PretrainedParams(backbone="test_vit.r160_in1k", image_size=32), 3),
    ],
)
def test_onnx_and_torch_agree_at_any_batch_size(make_model, noise, params, channels):
    folder = make_model(params=params, channels=channels, classes=("a", "b", "c"), temperature=0.5)
    in_torch = load_model(folder)
    add_onnx(folder)
    in_onnx = load_model(folder)
    assert (type(in_torch.runtime), type(in_onnx.runtime)) == (TorchRuntime, OnnxRuntime)
    pixels = np.stack([in_onnx.pixels(image) for image in noise])
    for batch in (pixels[:1], pixels):
        np.testing.assert_allclose(in_onnx.runtime(batch), in_torch.runtime(batch), atol=1e-5)


def test_predicting_from_onnx_imports_nothing_heavy(spot_model, labelled):
    script = "import sys, bench.cli; bench.cli.main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, "predict", spot_model, labelled], capture_output=True, text=True, check=True
    )
    modules = set(done.stdout.splitlines()[-1].split())
    assert "onnxruntime" in modules
    assert not modules & {"torch", "timm", "pandas", "scipy", "mlflow", "optuna"}


@pytest.mark.parametrize(
    ("onnx", "damage", "message"),
    [
        (False, lambda folder: (folder / "model.json").unlink(), "not a model folder"),
        (False, lambda folder: edit_description(folder, format_version=99), "upgrade"),
        (False, lambda folder: (folder / "model.safetensors").unlink(), "missing"),
        (False, lambda folder: (folder / "model.safetensors").write_bytes(b"\x80\x04pickled"), "damaged"),
        (False, lambda folder: edit_description(folder, classes=["one"]), "contradicts itself"),
        (False, lambda folder: edit_description(folder, positive="other"), "contradicts itself"),
        (True, lambda folder: (folder / "model.onnx").write_bytes(b"half a file"), "damaged"),
        (True, lambda folder: edit_description(folder, classes=["spot", "clean"]), "not the model"),
    ],
)
def test_a_damaged_folder_is_refused_in_one_line(make_model, onnx, damage, message):
    folder = make_model(onnx=onnx)
    damage(folder)
    with pytest.raises(UserError, match=message) as refusal:
        load_model(folder)
    assert "\n" not in str(refusal.value)


def test_a_description_of_an_enormous_network_is_refused_before_it_is_built(make_model):
    folder = make_model()
    blueprint = json.loads((folder / "model.json").read_text())["blueprint"]
    blueprint["params"] |= {"conv_layers": 12, "layer_size": 8192}
    edit_description(folder, blueprint=blueprint)
    with pytest.raises(UserError, match="parameters"):
        load_model(folder)


def test_work_does_not_run_far_ahead_of_its_reader():
    started = []
    results = map_batches(lambda batch: started.extend(batch) or list(batch), range(100_000), 2)
    assert next(results) == 0
    results.close()
    assert len(started) <= 10 * usable_cores()
