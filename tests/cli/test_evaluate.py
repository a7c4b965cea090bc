import csv
import shutil
import time

import numpy as np
import pytest
from PIL import Image, ImageOps

from bench.data.dataset import load_dataset
from bench.data.split import split_dataset
from bench.report.evaluation import remarks, verdict
from bench.report.predecessor import predecessor_sentence
from bench.store.manifest import Manifest, read_sides
from bench.store.outcome import Tested as Answers
from bench.store.study_folder import StudyFolder, locked
from bench.study import predecessor
from bench.study.evaluate import evaluate_models
from bench.study.predecessor import compare_with_predecessor
from bench.system.errors import UserError
from tests.model_folders import draw_photo, write_test_model
from tests.studies import SmallStudy, draw_stripes


def variant(model, folder, **changes):
    """The same graph under another description."""
    write_test_model(folder, **changes)
    shutil.copy(model / "model.onnx", folder)
    return folder


def draw_spots(folder, count):
    """Distinct noisy photos, which `spot_model` gets right."""
    random = np.random.default_rng(0)
    for name, spot in (("clean", None), ("spot", (5, 5))):
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = np.asarray(draw_photo(spot)) + random.integers(0, 30, (40, 40, 1), np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def test_the_command_scores_names_what_it_left_out_and_shows_the_mistake(spot_model, labelled, command, tmp_path):
    (labelled / "<b>rust").mkdir()
    draw_photo((9, 9)).save(labelled / "<b>rust/0.png")
    (labelled / "spot/broken.png").write_text("no photo")
    table, page = tmp_path / "out.csv", tmp_path / "out.html"
    for _ in range(2):
        printed = " ".join(
            command("evaluate", spot_model, "--data", labelled, "--csv", table, "--html", page).out.split()
        )
    assert "83.33% accuracy on 6 images" in printed and "clean 2 1 spot 0 3" in printed
    assert all(text in printed for text in ("'<b>rust'", "spot/broken.png", "Could not check whether"))
    (row,) = rows_of(table)
    assert [row[key] for key in ("images", "errors", "left_out_unknown_class", "overlap_checked")] == [
        "6",
        "1",
        "1",
        "no",
    ]
    assert float(row["precision"]) == pytest.approx(0.875) and float(row["recall"]) == pytest.approx(5 / 6)
    text = page.read_text()
    assert text.count("data:image/jpeg") == 1 and "clean/2.png" in text and "<b>rust" not in text


def test_bad_requests_are_refused_and_no_file_of_the_users_is_replaced(spot_model, labelled, refusal, tmp_path):
    own = tmp_path / "own.html"
    own.write_text("model,architecture\n<html>")
    for option in ("--csv", "--html"):
        assert "another name" in refusal("evaluate", spot_model, "--data", labelled, option, own)
    assert own.read_text() == "model,architecture\n<html>"
    assert "named twice" in refusal("evaluate", spot_model, spot_model, "--data", labelled)
    assert "does not exist" in refusal("evaluate", spot_model, "--data", tmp_path / "none")
    assert "positive class" in refusal("evaluate", spot_model, "--data", labelled, "--metric", "positive_f1")
    others = draw_stripes(tmp_path / "stripes", (2, 2))
    assert "('across', 'down') are not the classes" in refusal("evaluate", spot_model, "--data", others)


def test_it_reads_one_class_a_pattern_a_label_table_and_pixels(spot_model, labelled, tmp_path):
    def counts(data, **options):
        result = evaluate_models(spot_model, data, **options).models[0].result
        return result.images, result.errors

    assert counts(labelled / "clean") == (3, 1)
    assert counts(labelled / "*" / "2.png") == (2, 1)
    (tmp_path / "list.csv").write_text("file,a,b\nphotos/clean/2.png,clean,Spot\nphotos/clean/0.png,clean,Clean\n")
    assert [counts(tmp_path / "list.csv", label_column=column) for column in "ab"] == [(2, 1), (2, 0)]
    pixels = [",".join(map(str, np.asarray(draw_photo(spot).convert("L")).ravel())) for spot in (None, (5, 5))]
    header = ",".join(f"pixel{number}" for number in range(1600))
    (tmp_path / "pixels.csv").write_text(f"label,{header}\nclean,{pixels[0]}\nspot,{pixels[1]}\nclean,{pixels[1]}\n")
    assert counts(tmp_path / "pixels.csv") == (3, 1)


def test_models_are_paired_at_their_own_thresholds_and_copies_are_no_evidence(spot_model, tmp_path):
    data = draw_spots(tmp_path / "data", 15)
    flags_all = variant(spot_model, tmp_path / "flags-all", positive="spot", threshold=0.0)
    evaluation = evaluate_models([flags_all, spot_model], data, csv=tmp_path / "out.csv")
    (pair,) = evaluation.differences
    assert (pair.first, pair.gap.value, pair.only_first_right, pair.only_second_right) == (str(spot_model), 0.5, 15, 0)
    assert verdict(evaluation).startswith(f"{spot_model} is better than {flags_all}: 100% against 50.00%")
    worse, better = rows_of(tmp_path / "out.csv")
    assert (worse["separable"], worse["false_alarm_rate"], better["behind_best"]) == ("True", "1.0", "")

    for file in list(data.rglob("*.png")):
        Image.open(file).save(file.with_suffix(".bmp"))
    doubled = evaluate_models([flags_all, spot_model], data)
    assert (doubled.images, doubled.groups) == (60, evaluation.groups)
    assert doubled.differences[0].gap.low == pytest.approx(pair.gap.low)
    same = evaluate_models([spot_model, variant(spot_model, tmp_path / "same")], data)
    assert "are not separable" in verdict(same)


def test_models_with_other_classes_meet_on_those_that_they_share(spot_model, labelled, tmp_path):
    shutil.copytree(labelled / "spot", labelled / "dot")
    other = write_test_model(tmp_path / "other", classes=("CLEAN", "dot"))
    evaluation = evaluate_models([spot_model, other], labelled)
    assert evaluation.classes == ["clean", "spot", "dot"]
    assert [one.unknown_classes for one in evaluation.models] == [{"dot": 3}, {"spot": 3}]
    assert [one.result.confusion[0] for one in evaluation.models] == [[2, 1, 0], [2, 0, 1]]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = tmp_path_factory.mktemp("evaluated")
    draw_stripes(home / "data/train", (30, 30))
    draw_stripes(home / "data/test", (10, 10), seed=1)
    study = SmallStudy(home, home / "data")
    (home / "rows.csv").write_text("conv_layers,layer_size,epochs,learning_rate\n2,8,10,0.01\n")
    return study, study.run(only=home / "rows.csv")


@pytest.fixture
def stored(original, tmp_path):
    """A copy of the study, which reads a copy of its data."""
    folder = StudyFolder(shutil.copytree(original[0].folder().path, tmp_path / "results/small"))
    manifest, data = Manifest.read(folder), shutil.copytree(original[0].data, tmp_path / "data")
    manifest.changed(data=manifest.data.changed(source=str(data))).write(folder)
    return folder


@pytest.fixture
def mixed(original, tmp_path):
    """40 new photos, 3 that the study trained on, and 4 copies of others in new files."""
    folder, trained = draw_stripes(tmp_path / "mixed", (20, 20), seed=2), original[0].data / "train/down"
    for number in range(3):
        shutil.copy(trained / f"0-{number}.png", folder / "down")
    for number in range(3, 7):
        photo = Image.open(trained / f"0-{number}.png")
        (ImageOps.mirror(photo) if number % 2 else photo).save(folder / f"down/copy-{number}.bmp")
    return folder


def test_on_its_own_data_a_winner_gets_its_test_score_and_that_is_a_use(original, stored, tmp_path):
    evaluation = evaluate_models([stored.path, *stored.finalists.iterdir()], tmp_path / "data")
    result, reported = evaluation.models[0].result, original[1].best.test
    assert (result.confusion, result.score) == (reported.confusion, reported.score)
    assert evaluation.models[0].overlap.trained_on == 60
    assert Manifest.read(stored).test_uses == 2
    with locked(stored):
        assert "this use is not counted" in " ".join(remarks(evaluate_models(stored.path, tmp_path / "data")))
    with pytest.raises(UserError, match=r"No image is left.*60 images that"):
        evaluate_models(stored.path, tmp_path / "data/train")


def test_training_images_and_their_copies_are_left_out_as_far_as_can_be_checked(stored, mixed, tmp_path):
    moved = shutil.copytree(stored.best, tmp_path / "elsewhere/model")

    def outcome(results=stored.path.parent):
        evaluation = evaluate_models(moved, mixed, results=results)
        return evaluation.images, " ".join(remarks(evaluation))

    draw_stripes(tmp_path / "data/train", (2, 2), seed=3)  # The study's data has grown since.
    images, said = outcome()
    assert images == 40 and "Left out 3 images that" in said and "4 near copies" in said
    assert Manifest.read(stored).test_uses == 1
    shutil.rmtree(tmp_path / "data")
    images, said = outcome()
    assert images == 44 and "Could not check for near copies of 57 images" in said
    images, said = outcome(results=tmp_path / "nowhere")
    assert images == 47 and "Could not check whether" in said

    manifest = Manifest.read(stored)
    manifest.changed(data=manifest.data.changed(mean=[1.0] * 3)).write(stored)
    assert "Could not check whether" in outcome()[1], "a study with another split is not this model's"


@pytest.fixture
def later(stored, mixed, tmp_path):
    """What a study `--from` the stored one has: its staged winner, and data whose test set is `mixed`."""
    dataset = load_dataset(draw_stripes(tmp_path / "later", (5, 5), seed=4), test_path=mixed)
    split = split_dataset(dataset, validation=0.2, test=0.2, seed=0, previous=read_sides(stored))
    staged = StudyFolder(tmp_path / "staged")
    shutil.copytree(stored.best, staged.best)
    return staged, stored, dataset, split


def test_a_later_winner_meets_the_older_one_on_images_new_to_both(later, mixed):
    record = compare_with_predecessor(*later)
    assert (record.images, record.eligible, record.trained_on, record.gain.value) == (40, 40, 7, 0)
    assert record.old_score == evaluate_models(later[1].path, mixed).models[0].result.score
    assert predecessor_sentence(record).startswith("The winner is not separable from that of 'small'")

    count = len(later[3].test)
    guesses = Answers(positions=list(range(count)), predicted=[0] * count, loss=1, trained_on=8)
    record = compare_with_predecessor(*later, tested=guesses)
    assert record.new_score.value == pytest.approx(1 / 3) and "is worse than" in predecessor_sentence(record)


def test_that_comparison_takes_a_sample_when_time_is_short(later, monkeypatch):
    assert compare_with_predecessor(*later, deadline=time.time()) is None
    clock, real, decode = [0.0], time.time, predecessor._pixels

    def slowly(dataset, model, rows):
        clock[0] += 100 * len(rows)
        return decode(dataset, model, rows)

    monkeypatch.setattr(predecessor, "_pixels", slowly)
    monkeypatch.setattr(time, "time", lambda: real() + clock[0])
    record = compare_with_predecessor(*later, deadline=time.time() + 5100)
    assert (record.images, record.eligible) == (25, 40)
    assert "a sample of 25 of the 40 test images" in predecessor_sentence(record)

    monkeypatch.setattr(predecessor, "SHARE_FOR_COPIES", 0)
    record = compare_with_predecessor(*later, deadline=time.time() + 5100)
    assert record.eligible == 44 and "near copies of 57 of its training images not" in predecessor_sentence(record)
