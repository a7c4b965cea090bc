import csv
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from bench.families.cnn import CnnParams
from bench.families.pretrained import PretrainedParams
from bench.predict.drawing import write
from bench.predict.grad_cam import heat_map
from bench.predict.model import load_model
from bench.predict.photo_sheet import MAX_PHOTOS, choose_photos
from bench.predict.torch_runtime import Classifier
from tests.studies import PROGRAM


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_class_folders_give_the_truth_and_the_metrics(command, spot_model, labelled):
    lines = [line.split() for line in command("predict", spot_model, labelled).out.splitlines()]
    assert [line[0] for line in lines if line[-1:] == ["NO"]] == [str(labelled / "clean" / "2.png")]
    assert any(line[:2] == ["Accuracy", "83.33%"] for line in lines)
    assert ["clean", "3", "100%", "66.67%", "80.00%"] in lines
    assert ["macro", "average", "6", "87.50%", "83.33%", "82.86%"] in lines


def test_the_csv_has_the_agreed_columns_and_exact_probabilities(command, spot_model, photo, tmp_path):
    photo((5, 5)).save(tmp_path / "a.png")
    command("predict", spot_model, tmp_path / "a.png", "--csv", tmp_path / "out.csv")
    (row,) = read_rows(tmp_path / "out.csv")
    assert list(row) == ["path", "label", "confidence", "clean", "spot", "unfamiliar", "review"]
    assert (row["path"], row["label"], row["confidence"]) == (str(tmp_path / "a.png"), "spot", row["spot"])
    assert np.float32(row["spot"]) == load_model(spot_model).probabilities(tmp_path / "a.png")[0, 1]


def test_a_zip_and_a_pixel_csv_are_read_with_their_labels(command, spot_model, labelled, photo, tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", labelled)
    table = tmp_path / "pixels.csv"
    images = {"clean": photo(), "spot": photo((5, 5))}
    table.write_text("".join(f"{k},{','.join(map(str, v.convert('L').tobytes()))}\n" for k, v in images.items()))
    command("predict", spot_model, archive, table, "--csv", tmp_path / "out.csv")
    rows = read_rows(tmp_path / "out.csv")
    assert [row["true_label"] for row in rows] == ["clean"] * 3 + ["spot"] * 3 + ["clean", "spot"]
    assert [row["correct"] for row in rows] == ["True", "True", "False"] + ["True"] * 5


def test_an_unreadable_file_is_named_and_the_rest_go_on(command, refusal, spot_model, labelled, tmp_path):
    (labelled / "clean" / "1.png").write_bytes(b"")
    output = command("predict", spot_model, labelled, "--csv", tmp_path / "out.csv")
    assert str(labelled / "clean" / "1.png") in output.err
    assert [row["label"] for row in read_rows(tmp_path / "out.csv")] == ["clean"] + ["spot"] * 4
    assert "No image" in refusal("predict", spot_model, labelled / "clean" / "1.png")


def test_a_threshold_moves_the_labels(command, refusal, spot_model, labelled):
    assert "--positive" in refusal("predict", spot_model, labelled, "--threshold", 0.01)
    assert "no class" in refusal("predict", spot_model, labelled, "--positive", "crack")
    assert "6 spot" in command("predict", spot_model, labelled, "--threshold", 0.01, "--positive", "spot").out


def test_names_stay_text_and_generated_data_is_declared(command, make_model, photo, tmp_path):
    model = make_model(classes=("[bold]裂缝\x1b[2J", "=1+1"), generated_data=True)
    photo().save(tmp_path / "a.png")
    shown = command("predict", model, tmp_path / "a.png").out
    assert "[bold]裂缝\\x1b[2J" in shown
    assert "generated images" in shown
    command("predict", model, tmp_path / "a.png", "--csv", tmp_path / "out.csv")
    (row,) = read_rows(tmp_path / "out.csv")
    assert list(row)[4] == "'=1+1"
    assert row["model_trained_on"] == "generated images"


@pytest.mark.parametrize(("option", "name"), [("--csv", "labels.csv"), ("--show", "photo.png")])
def test_only_an_earlier_output_is_replaced(command, refusal, spot_model, labelled, tmp_path, option, name):
    (tmp_path / "labels.csv").write_text("path,label\na.png,spot\n")
    shutil.copy(labelled / "spot" / "0.png", tmp_path / "photo.png")
    before = (tmp_path / name).read_bytes()
    assert "another name" in refusal("predict", spot_model, labelled, option, tmp_path / name)
    assert (tmp_path / name).read_bytes() == before

    ours = tmp_path / "new" / name
    command("predict", spot_model, labelled, option, ours)
    first = ours.read_bytes()
    command("predict", spot_model, labelled / "spot", option, ours)
    assert ours.read_bytes() != first


def test_the_heat_map_is_hottest_on_the_evidence(spot_model, photo):
    model = load_model(spot_model)
    heat = heat_map(Classifier(spot_model, model.description), model.pixels(photo((25, 5))), chosen=1)
    assert heat[1:3, 5:7].min() > 0.9
    assert heat[4:].max() < 0.1 and heat[:, :4].max() < 0.1


@pytest.mark.parametrize(
    "params",
    [CnnParams(dense_layers=1, image_size=12), PretrainedParams(backbone="test_vit.r160_in1k", image_size=32)],
)
def test_networks_without_convolutions_have_heat_maps_too(make_model, noise, params):
    model = load_model(make_model(params=params))
    heat = heat_map(Classifier(model.folder, model.description), model.pixels(noise[0]), chosen=0)
    assert (heat.ndim, heat.min(), heat.max()) == (2, 0, 1)


def test_of_many_photos_the_most_confident_mistakes_are_shown_first():
    mistaken = np.isin(np.arange(100), [10, 20])
    shown = choose_photos(mistaken, np.linspace(0.5, 1, 100))
    assert shown[:2] == [20, 10] and shown[-1] == 99
    assert len(set(shown)) == MAX_PHOTOS


@pytest.mark.parametrize("names", [("裂缝", "完好"), ("é", "è"), ("\U00010450", "\U00010451")])
def test_names_in_any_script_are_drawn_differently(names):
    pictures = [Image.new("RGB", (200, 30), "white") for _ in names]
    for picture, name in zip(pictures, names, strict=True):
        write(picture, (0, 20), name, 16, "black")
    assert pictures[0].tobytes() != pictures[1].tobytes()


def test_photos_of_an_unknown_class_are_counted_and_named(command, spot_model, labelled):
    shutil.copytree(labelled / "spot", labelled / "scratch")
    output = command("predict", spot_model, labelled).out
    assert "no such class: 3 images (3 of 'scratch')" in output and "in 6 images of known class" in output
    assert "no such class" not in command("predict", spot_model, labelled / "scratch").out


def test_a_folders_table_labels_its_photos_as_in_training(command, spot_model, labelled, tmp_path):
    (labelled / "labels.csv").write_text("path,label\nclean/2.png,spot\nclean/0.png,clean\nspot/0.png,dent\n")
    output = command("predict", spot_model, labelled, "--csv", tmp_path / "out.csv").out
    assert [row["true_label"] for row in read_rows(tmp_path / "out.csv")] == ["clean", "", "spot", "", "", ""]
    assert "3 without a label, 1 of 'dent'" in output


def test_a_class_never_repeats_a_column(command, make_model, photo, tmp_path):
    photo((5, 5)).save(tmp_path / "a.png")
    command("predict", make_model(classes=("label", "confidence")), tmp_path / "a.png", "--csv", tmp_path / "out.csv")
    (row,) = read_rows(tmp_path / "out.csv")
    assert list(row)[:5] == ["path", "label", "confidence", "probability_label", "probability_confidence"]
    assert (row["label"], row["confidence"]) == ("confidence", row["probability_confidence"])


@pytest.mark.parametrize("size", [(6000, 1), (1, 6000)])
@pytest.mark.parametrize("options", [[], ["--tile"]])
def test_a_photo_one_pixel_thin_is_drawn(command, spot_model, photo, tmp_path, size, options):
    photo(size=size).save(tmp_path / "line.png")
    command("predict", spot_model, tmp_path / "line.png", "--show", tmp_path / "out.png", *options)
    assert (tmp_path / "out.png").stat().st_size


def test_a_pattern_that_the_shell_left_is_expanded(command, refusal, spot_model, labelled):
    assert "6 images" in command("predict", spot_model, labelled / "*" / "*.png").out
    assert "does not exist" in refusal("predict", spot_model, labelled / "*.jpg")


def test_a_reader_that_stops_early_gets_no_error(spot_model, labelled):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*PROGRAM, "predict", spot_model, labelled], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_backbone_is_not_sized_as_a_cnn(make_model, noise):
    params = PretrainedParams(backbone="test_convnext.r160_in1k", image_size=224, dense_layers=1, layer_size=4096)
    assert load_model(make_model(params=params)).predict(noise[0]).label
