"""A study that was never trained: made-up trials, with a summary and pictures to match."""

import base64
import io
import math
import random

from PIL import Image

from bench.data.audit import Audit
from bench.families.cnn import CnnParams
from bench.families.pretrained import PretrainedParams
from bench.report.effects import parameter_effects
from bench.report.files import write_reports
from bench.stats.scores import Alarms, ClassScores, Interval, OperatingPoint, Scores, TestResult
from bench.store.diagnosis import CurvePoint, Diagnosis, LabelCheck, LearningCurve
from bench.store.records import Epoch, Latency, Timing, Trial
from bench.store.study_folder import StudyFolder
from bench.store.summary import Baseline, DataSummary, Entry, FinalsSummary, Picture, Pictures, Run, Summary

FINALISTS = 4
RANGES = {"dense_layers": [0, 2], "layer_size": [8, 128], "learning_rate": [1e-4, 0.1], "epochs": [2, 12]}
BACKBONES = ["vit_small_patch14_dinov2.lvd142m", "mobilenetv3_small_100.lamb_in1k"]
RECIPE = CnnParams(conv_layers=2, dense_layers=1, layer_size=16, image_size=128, padding="valid")


def changed(record, **fields):
    return record.model_copy(update=fields)


def around(value, radius=0.01):
    return Interval(value=value, low=value - radius, high=min(1, value + radius))


def latency(milliseconds):
    return Latency(milliseconds=milliseconds, device="Made-up CPU", runtime="torch", threads=1, precision="float32")


def scores(loss):
    score = 1 / (1 + loss / 3)
    return Scores(loss=loss, accuracy=score, precision=score, recall=score, f1=score, positive_f1=score)


def make_trial(number):
    """The loss depends on the learning rate and the family alone."""
    draw = random.Random(number)
    shape = {"conv_layers": draw.randint(1, 4), "convs_per_layer": 2, "pooling_head": "max", "normalisation": "batch"}
    params = (CnnParams if number % 2 else PretrainedParams)(
        **(shape if number % 2 else {"backbone": draw.choice(BACKBONES)}),
        dense_layers=draw.randint(0, 2),
        layer_size=2 ** draw.randint(3, 7),
        learning_rate=10 ** draw.uniform(-4, -1),
        epochs=draw.randint(2, 12),
    )
    loss = (0.03 + 0.01 * (number % 2)) * math.exp(abs(math.log10(params.learning_rate) + 2.5) + draw.gauss(0, 0.2))
    history = [
        Epoch(number=epoch, train_loss=0.5 / epoch, learning_rate=0.01, validation=scores(loss * params.epochs / epoch))
        for epoch in range(1, params.epochs + 1)
    ]
    state = {5: "failed", 7: "cut_off"}.get(number, "pruned" if loss > 0.11 and number > 1 else "complete")
    timing = Timing(
        device="Made-up CPU",
        precision="float32",
        threads=1,
        train_seconds=1.5,
        images_per_second=900,
        peak_memory_mb=300,
        busy_latency_ms=draw.uniform(0.2, 2) * (1 if number % 2 else 20),
    )
    return Trial(
        number=number,
        state=state,
        params=params,
        seed=number,
        parameter_count=1000 * params.layer_size + number,
        train_images=800,
        started=number,
        ended=number + 1.5,
        history=[] if state == "failed" else history,
        scores=scores(loss) if state == "complete" else None,
        timing=None if state == "failed" else timing,
        error="The loss diverged." if state == "failed" else None,
    )


def make_test_result(classes, errors):
    """100 images a class; each error calls an image by the next class."""
    confusion = [[100 * (row == column) for column in range(len(classes))] for row in range(len(classes))]
    for error in range(errors):
        row = error % len(classes)
        confusion[row][row] -= 1
        confusion[row][(row + 1) % len(classes)] += 1
    images = 100 * len(classes)
    recalls = [counts[row] / 100 for row, counts in enumerate(confusion)]
    return TestResult(
        images=images,
        errors=errors,
        score=around(1 - errors / images),
        accuracy=around(1 - errors / images),
        scores=scores(3 * errors / images),
        per_class=[
            ClassScores(name=name, images=100, precision=recall, recall=recall, f1=recall)
            for name, recall in zip(classes, recalls, strict=True)
        ],
        confusion=confusion,
        trained_on=800,
    )


def make_ranking(trials, classes, finals):
    by_architecture = {}
    for trial in sorted((one for one in trials if one.state == "complete"), key=lambda one: one.scores.loss):
        by_architecture.setdefault(trial.params.architecture, []).append(trial)
    ranking = []
    for behind, (architecture, (trial, *others)) in enumerate(by_architecture.items()):
        entry = Entry(
            rank=behind + 1,
            architecture=architecture,
            status="screened",
            trial=trial.number,
            trials=1 + len(others),
            params=trial.params,
            parameter_count=trial.parameter_count,
            search_loss=trial.scores.loss,
            search_score=trial.scores.accuracy,
            busy_latency_ms=trial.timing.busy_latency_ms,
        )
        if behind < (FINALISTS if finals else 1):
            entry = changed(entry, test=make_test_result(classes, 3 + behind), latency=latency(8 / 3**behind))
        if finals and behind < FINALISTS:
            entry = changed(entry, status="finalist", score=around(0.98 - 0.004 * behind))
            if behind:
                entry = changed(entry, behind_best=around(0.004 * behind, 0.009), separable=behind > 2)
        ranking.append(entry)
    return ranking


def make_operating_point():
    alarms = Alarms(
        positives=500, caught=496, negatives=500, false_alarms=7, recall=around(0.992), false_alarm_rate=around(0.014)
    )
    return OperatingPoint(
        min_recall=0.99, threshold=0.125, out_of_fold=alarms, test=changed(alarms, false_alarms=9), on_own_weights=True
    )


def make_diagnosis(classes, gain=0.03):
    """The first class is the weakest."""
    checked = 500 * len(classes)
    points = [
        CurvePoint(
            images=images, score=around(score), recalls=dict.fromkeys(classes, score) | {classes[0]: score - 0.1}
        )
        for images, score in ((checked // 2, 0.95 - gain), (checked, 0.95))
    ]
    return Diagnosis(
        labels=LabelCheck(method="ridge", backbone=BACKBONES[0], images=checked, suspects=30, confident=12),
        curve=LearningCurve(
            backbone=BACKBONES[0], is_winner=True, covered=checked, points=points, gain=around(gain, 0.005)
        ),
    )


def make_study(name="walls", trials=40, classes=("cracked", "sound"), finals=True):
    """The summary, and the trials with the baseline's last."""
    searched = [make_trial(number) for number in range(trials)]
    ranking = make_ranking(searched, classes, finals)
    baseline = Baseline(
        name="tutorial",
        params=RECIPE,
        parameter_count=233_218,
        trial=trials,
        search_score=0.93,
        latency=latency(1.5),
        test=make_test_result(classes, 13),
        test_behind_best=around(0.05, 0.03),
    )
    states = [trial.state for trial in searched]
    summary = Summary(
        name=name,
        description="Made-up walls",
        data=DataSummary(
            source="walls/",
            fingerprint="0123456789abcdef",
            generated=False,
            classes=list(classes),
            counts={"train": [400] * len(classes), "validation": [100] * len(classes), "test": [100] * len(classes)},
            left_out=2,
            channels=3,
            native_size=(227, 227),
            mean=[177.3, 172.1, 163.8],
            deviation=[33.0, 32.5, 31.9],
            audit=Audit(class_counts=dict.fromkeys(classes, 600)),
        ),
        metric="accuracy",
        positive=classes[0] if len(classes) == 2 else None,
        tolerance=0.01,
        space={"cnn": {"conv_layers": [1, 4], **RANGES}, "pretrained": {"backbone": BACKBONES, **RANGES}},
        trial_counts={state: states.count(state) for state in dict.fromkeys(states)},
        ranking=ranking,
        fastest=ranking[min(1, len(ranking) - 1)].trial if finals else None,
        finals=FinalsSummary(images=1000, folds=5, repeats=1) if finals else None,
        operating_point=None,
        baselines=[baseline] * finals,
        test_uses=1,
        notes=[],
        diagnosis=make_diagnosis(classes),
        run=Run(
            command="run-bench --data walls --time 2m",
            finished="2025-01-01T12:00:00+00:00",
            seconds=118.2,
            seed=0,
            workers=2,
            device="Made-up CPU",
            precision="float32",
            system="Linux x86_64",
            versions={"torch": "2.14.1", "optuna": "5.1.0"},
        ),
    )
    recipe = changed(make_trial(1), number=trials, baseline="tutorial", params=RECIPE)
    return changed(summary, effects=parameter_effects(summary, searched)), searched + [recipe] * finals


def make_pictures(classes):
    """Each picture's file is named for its class."""
    jpeg = io.BytesIO()
    Image.linear_gradient("L").resize((16, 16)).save(jpeg, "JPEG")
    samples = [Picture(name=f"{name}.jpg", label=name, jpeg=base64.b64encode(jpeg.getvalue())) for name in classes]
    mistakes = [changed(sample, predicted=classes[-1], confidence=0.97) for sample in samples[:-1][:12]]
    return Pictures(samples=samples * 4, mistakes=mistakes, suspects=mistakes[:3])


def store_study(results, summary, trials):
    folder = StudyFolder(results / summary.name)
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.manifest.write_text("{}")
    folder.pictures.write_text(make_pictures(summary.data.classes).model_dump_json(), "utf-8")
    write_reports(folder, summary, trials, folder.read_pictures())
    return folder
