"""Records and files such as a study leaves, made without training."""

from bench.config.params import Blueprint
from bench.data.audit import Audit
from bench.families.cnn import CnnParams
from bench.stats.scores import Interval, Scores, TestResult
from bench.store.model_folder import ModelDescription, Preprocessing, write_model
from bench.store.records import Epoch, Latency, Timing, Trial
from bench.store.summary import Baseline, DataSummary, Entry, Run, Summary

CLASSES = ["label", "裂缝 <b>"]
PARAMS = CnnParams(conv_layers=1, layer_size=4, image_size=16)
BLUEPRINT = Blueprint(params=PARAMS, channels=3, classes=2, mean=[128] * 3, deviation=[64] * 3)
LATENCY = Latency(milliseconds=0.4, device="cpu", runtime="torch", threads=1, precision="float32")
STUDY_FILES = ["ranking.csv", "ranking.md", "report.html", "study.toml", "summary.json", "trials.csv"]


def scores(accuracy):
    return Scores(loss=1 - accuracy, accuracy=accuracy, precision=accuracy, recall=accuracy, f1=accuracy)


def trial(number, state="complete", epochs=3, **changes):
    history = [
        Epoch(number=epoch, train_loss=1 / epoch, learning_rate=0.01, validation=scores(epoch / (epochs + 1)))
        for epoch in range(1, epochs + 1)
    ]
    timing = Timing(
        device="Some CPU",
        precision="float32",
        threads=1,
        train_seconds=2,
        images_per_second=150,
        peak_memory_mb=90,
        busy_latency_ms=0.7,
    )
    measured = {} if state == "failed" else {"history": history, "scores": scores(0.625), "timing": timing}
    times = {"started": 1_700_000_000 + number, "ended": 1_700_000_002 + number}
    fixed = {"params": PARAMS, "seed": 7, "parameter_count": 626, "train_images": 100}
    return Trial(number=number, state=state, **fixed | times | measured | changes)


INTERVAL = Interval(value=0.875, low=0.75, high=0.95)
TEST = TestResult(
    images=8,
    errors=1,
    score=INTERVAL,
    accuracy=INTERVAL,
    scores=scores(0.875),
    per_class=[],
    confusion=[[4, 0], [1, 3]],
    trained_on=100,
)


def summary(name, finalists=(0, 1), baseline=None, test_uses=1):
    shared = {"params": PARAMS, "parameter_count": 626, "search_score": 0.625, "latency": LATENCY, "test": TEST}
    final = {"architecture": PARAMS.architecture, "status": "finalist", "trials": 1, "search_loss": 0.4}
    return Summary(
        name=name,
        description="",
        data=DataSummary(
            source="photos",
            fingerprint="f00d",
            generated=True,
            classes=CLASSES,
            counts={},
            left_out=0,
            channels=3,
            native_size=(16, 16),
            mean=BLUEPRINT.mean,
            deviation=BLUEPRINT.deviation,
            audit=Audit(),
        ),
        metric="accuracy",
        positive=None,
        tolerance=0.01,
        space={"cnn": {"conv_layers": [1, 4]}},
        trial_counts={"complete": len(finalists)},
        ranking=[Entry(rank=i, trial=n, score=INTERVAL, **shared, **final) for i, n in enumerate(finalists, 1)],
        fastest=finalists[-1],
        finals=None,
        operating_point=None,
        baselines=[] if baseline is None else [Baseline(name="recipe", trial=baseline, **shared)],
        test_uses=test_uses,
        notes=[],
        run=Run(
            command="run-bench --data photos",
            finished="2026-01-01T00:00:00+00:00",
            seconds=9,
            seed=0,
            workers=1,
            device="Some CPU",
            precision="float32",
            system="Linux",
            versions={"torch": "2.14.1"},
        ),
    )


def write_study_files(folder, weights=b"weights", winner=0, threshold=None):
    folder.best.mkdir(parents=True, exist_ok=True)
    for name in STUDY_FILES:
        (folder.path / name).write_text(name)
    description = ModelDescription(
        architecture=PARAMS.architecture,
        blueprint=BLUEPRINT,
        classes=CLASSES,
        preprocessing=Preprocessing(size=16, channels=3, native_size=(16, 16)),
        temperature=1.5,
        positive=CLASSES[1],
        threshold=threshold,
        study=folder.path.name,
        trial=winner,
        training="Untrained.",
        generated_data=True,
        fingerprint="f00d",
        parameter_count=626,
        backbone_licence=None,
        latency=LATENCY,
        metric="accuracy",
        test=TEST,
    )
    write_model(folder.best, description, weights)
