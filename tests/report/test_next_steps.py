import shlex

import pytest

from bench.config.options import Options
from bench.report.commands import Command
from bench.report.diagnosis import label_sentences
from bench.report.next_steps import next_steps
from bench.store.diagnosis import Diagnosis
from bench.store.effects import Comparison, Effect
from tests.report.made_up import RECIPE, around, changed, make_diagnosis, make_study

SUMMARY = make_study()[0]
CLASSES = SUMMARY.data.classes
AWKWARD = 'it\'s $(my) --name "x"'


def steps(command="run-bench --data walls --time 2m", **fields):
    summary = changed(SUMMARY, run=changed(SUMMARY.run, command=command), **{"effects": []} | fields)
    return {step.title: step for step in next_steps(summary)}


def rising(parameter, tried, evidence="search"):
    found = Comparison(evidence=evidence, count=9, better=tried[-1:], worse=tried[:1], gain=0.05, interval=around(0.05))
    effect = Effect(family="cnn", parameter=parameter, tried=tried, comparison=found)
    return {"effects": [effect], "ranking": [changed(SUMMARY.best, params=RECIPE)]}


def test_without_evidence_nothing_is_advised():
    plenty = changed(SUMMARY.data, counts={"train": [9000] * 2, "validation": [900] * 2, "test": [900] * 2})
    assert steps(data=plenty, diagnosis=Diagnosis()) == {}


def test_photos_are_asked_for_only_while_the_curve_of_all_images_rises():
    step = steps()["Add photos"]
    assert "From 500 to 1,000 training images" in step.reason and "gained 3.00 points" in step.reason
    assert "'cracked' (82.00% to 85.00%)" in step.reason and "'sound'" not in step.reason
    assert list(steps(diagnosis=make_diagnosis(CLASSES, gain=0.001))) == ["Check 12 labels"]
    of_a_sample = changed(SUMMARY.diagnosis, curve=changed(SUMMARY.diagnosis.curve, covered=300))
    assert "Add photos" not in steps(diagnosis=of_a_sample)


def test_commands_keep_the_users_words_whole():
    ran = Options(data=AWKWARD, results=AWKWARD, name="a b's", from_study="older", baselines=False)
    found = steps(ran.command("python run_bench.py"), name="a b's")
    assert shlex.split(found["Add photos"].commands[0]) == [
        *("python", "run_bench.py", "--data", AWKWARD, "--no-baselines"),
        *("--from", "a b's", "--name", "a b's-v2", "--results", AWKWARD),
    ]
    assert shlex.split(found["Ship a model trained on everything"].commands[0])[2:] == [
        *("export", "--results", AWKWARD, "--study", "a b's", "--out", "a b's-model", "--all-data")
    ]
    assert steps(name="-x-v2")["Add photos"].commands[0].endswith("--name=-x-v3 --from=-x-v2")


def test_a_command_from_windows_keeps_its_quotes():
    ran = Command.parse(r'run-bench --data "C:\my --time \"photos\"" --time 2m')
    assert str(ran.changed({"--time": "8m"})) == r'run-bench --data "C:\my --time \"photos\"" --time 8m'


@pytest.mark.parametrize(
    ("given", "longer"), [("--time 10m", "--time 40m"), ("--trials 5", "--trials 20"), ("", "--time 8m")]
)
def test_more_time_goes_on_with_the_study(given, longer):
    step = steps(f"run-bench --data walls {given}", wants_of_time=["A backbone was left out."])["Give it more time"]
    assert step.commands == [f"run-bench --data walls {longer}"] and "A backbone was left out." in step.reason


def test_promotions_that_still_gain_call_for_time():
    assert "9 scored 5.00 points above 3" in steps(**rising("epochs", [3, 9], "promotions"))["Give it more time"].reason


def test_larger_inputs_take_an_edit_only_beyond_the_space_and_never_beyond_the_photos():
    def advised(tried, allowed, command="run-bench --data walls"):
        return steps(command, space={"cnn": {"image_size": allowed}}, **rising("image_size", tried))

    step = advised([32, 64], [32, 64])["Try larger inputs"]
    assert "[cnn], add 96 to image_size" in step.reason
    assert step.commands == [
        "run-bench init walls/ --out walls.toml",
        "run-bench --data walls --name walls-v2 --from walls --study walls.toml",
    ]
    assert len(advised([32, 64], [32, 64], "run-bench --study mine.toml")["Try larger inputs"].commands) == 1
    assert {"Give it more time", "Try larger inputs"} & advised([32, 64], [32, 96]).keys() == {"Give it more time"}
    assert "Try larger inputs" not in advised([32, 224], [32, 224])


def test_a_range_is_widened_where_the_scores_rise():
    assert (
        "allow conv_layers above 4 (5.00 points better than 1)"
        in steps(**rising("conv_layers", [1, 4]))["Widen the search"].reason
    )


def test_a_model_that_disputes_most_labels_is_not_believed():
    weak = Diagnosis(labels=changed(SUMMARY.diagnosis.labels, suspects=600))
    assert "Check 12 labels" in steps() and "Check 12 labels" not in steps(diagnosis=weak)
    assert "most are likely the model's own mistakes" in " ".join(label_sentences(changed(SUMMARY, diagnosis=weak)))


def test_the_report_says_which_labels_were_checked():
    assert label_sentences(SUMMARY)[0].startswith("All 1,000 training and validation images")
    sampled = Diagnosis(labels=changed(SUMMARY.diagnosis.labels, images=600))
    assert label_sentences(changed(SUMMARY, diagnosis=sampled))[0].startswith("A sample of 600 of the 1,000")
