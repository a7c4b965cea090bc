"""`--min-recall`, through the commands: the promise and every figure are about the weights that ship."""

import json

import pytest

import bench
from tests.studies import BASELINE, SmallStudy, command, draw_stripes, predicted

RECALL = 0.9


def with_test_set(home, noise, counts=(150, 90)):
    draw_stripes(home / "data/train", counts, noise=noise)
    draw_stripes(home / "data/test", (150, 150), seed=1, noise=noise)
    return SmallStudy(home, home / "data")


def alarms(rows):
    flagged = [row["true_label"] for row in rows if row["label"] == "down"]
    return flagged.count("down"), flagged.count("across")


@pytest.fixture(scope="module")
def overlapping(tmp_path_factory):
    study = with_test_set(tmp_path_factory.mktemp("overlapping"), noise=400)
    study.append(BASELINE)
    return study, study.run(trials=3, min_recall=RECALL)


def test_every_finalist_is_scored_as_predict_scores_it(overlapping, tmp_path):
    study, summary = overlapping
    finalists = [entry for entry in summary.ranking if entry.test]
    assert summary.positive == "down" and len(finalists) > 1
    for entry in finalists:
        rows = predicted(study.folder().kept_model(entry.trial), study.data / "test", tmp_path)
        caught, false_alarms = alarms(rows)
        assert (entry.operating_point.test.caught, entry.operating_point.test.false_alarms) == (caught, false_alarms)
        assert entry.test.confusion == [[150 - false_alarms, false_alarms], [150 - caught, caught]]
        assert entry.test.accuracy.value == pytest.approx(sum(row["correct"] == "True" for row in rows) / 300)


def test_the_reports_and_export_lead_with_what_predict_catches(overlapping, tmp_path):
    study, summary = overlapping
    rows = predicted(study.folder().best, study.data / "test", tmp_path)
    by_likeliest = predicted(study.folder().best, study.data / "test", tmp_path, "--threshold", 0.5)
    assert alarms(rows) != alarms(by_likeliest)
    sentence = "catches {} of 150, with {} false alarms".format(*alarms(rows))
    assert sentence in command("report", "--study", "small", "--results", study.results)
    assert sentence in study.folder().report.read_text("utf-8").partition('class="headline"')[2].partition("</p>")[0]
    exported = command("export", "--study", "small", "--results", study.results, "--out", tmp_path / "model")
    accuracy = sum(row["correct"] == "True" for row in rows) / 3
    assert sentence in exported and f"Test accuracy {accuracy:.2f}%" in exported
    assert sentence in (tmp_path / "model/README.md").read_text("utf-8")

    labels = {row["path"].removeprefix(f"{study.data}/"): row["label"] for row in rows}
    mistakes = json.loads(study.folder().pictures.read_bytes())["mistakes"]
    assert mistakes and all(labels[one["name"]] == one["predicted"] != one["label"] for one in mistakes)
    assert summary.baselines[0].operating_point.min_recall == RECALL


def test_the_other_thresholds_do_what_the_table_says(overlapping, tmp_path):
    study, summary = overlapping
    assert len(summary.operating_point.others) >= 2
    for other in summary.operating_point.others:
        rows = predicted(study.folder().best, study.data / "test", tmp_path, "--threshold", other.threshold)
        assert alarms(rows) == (other.test.caught, other.test.false_alarms)


def test_finalists_are_ranked_by_false_alarms_and_the_threshold_images_are_not_trained_on(overlapping):
    summary = overlapping[1]
    specificities = [entry.specificity.value for entry in summary.ranking if entry.test]
    assert specificities == sorted(specificities, reverse=True) and len(set(specificities)) > 1
    held_out = summary.operating_point.out_of_fold
    assert summary.best.test.trained_on + held_out.positives + held_out.negatives == 240
    assert held_out.caught >= RECALL * held_out.positives


def test_a_threshold_added_later_is_set_on_unseen_images_and_inside_the_margin(tmp_path):
    study = with_test_set(tmp_path, noise=20, counts=(60, 40))
    study.edit("min = 3, max = 6", "min = 8, max = 9")
    assert study.run(trials=1).best.test.trained_on == 100
    summary = study.run(trials=1, min_recall=RECALL)
    assert summary.best.test.trained_on < 100
    assert alarms(predicted(study.folder().best, study.data / "test", tmp_path)) == (150, 0)
    assert 0.05 < bench.load_model(study.folder().best).description.threshold < 0.95
