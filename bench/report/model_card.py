"""The model card: what the model is, how good and how fast it is, and how to use it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.export.agreement import BATCH_SIZES
from bench.predict.drawing import GENERATED_MODEL
from bench.report.markdown import escaped, markdown_grid
from bench.report.predictions import int8_sentences, score_sentences, with_interval
from bench.report.screening import what_review_buys
from bench.report.speed import megabytes
from bench.report.table import Cell, Column, Table
from bench.stats.scores import Alarms
from bench.store.model_folder import ModelDescription
from bench.store.summary import Summary
from bench.system.notation import METRIC_NAMES, exactly, percent

CARD_FILE = "README.md"

_METHODS = {
    "dynamic": "Its matrix products take their scales from each image alone.",
    "static": "Its layers have fixed scales, which were set on training images.",
}
_USE = """## Use

```
pip install onnxruntime numpy pillow
python example.py photo.jpg
python benchmark.py
```

| File | Contents |
|---|---|
| `model.onnx` | The network, with its standardising, calibration and softmax. Its metadata has the class names |
| `example.py` | Classifies photos with `model.onnx` |
| `benchmark.py` | Times `model.onnx` on the device where it runs |
| `preprocess.py` | Turns a photo into pixels, as in training |
| `model.safetensors`, `model.json` | The float32 weights for torch, and the model's description |
| `SHA256SUMS` | Checksums of the other files |
"""


def model_card(description: ModelDescription, summary: Summary, difference: float) -> str:
    sections = (
        _introduction(description),
        _scores(description, summary),
        _threshold(description),
        _network(description),
        _quantisation(description),
        _data(summary),
        _use(description, difference),
    )
    return "\n\n".join(paragraph for section in sections for paragraph in section) + "\n"


def _introduction(description: ModelDescription) -> Iterator[str]:
    yield f"# {escaped(description.study)}: {escaped(description.architecture)}"
    yield (
        f"An image classifier for {len(description.classes)} classes, from trial {description.trial} of the study. "
        f"{escaped(description.training)}"
    )
    if description.generated_data:
        yield f"**{GENERATED_MODEL}** Its scores were measured on generated images too."


def _scores(description: ModelDescription, summary: Summary) -> Iterator[str]:
    yield "## Test scores"
    test = description.test
    yield escaped(" ".join(score_sentences(description)))
    if test is None:
        return
    subject = "The int8 file" if description.quantisation else "These weights"
    subject = "The sibling" if description.trained_on_test else subject
    yield (
        f"{subject} got {test.errors:,} of {test.images:,} test images wrong. "
        "Photos from another camera, place or light may score lower."
    )
    rows = [["accuracy", with_interval(test.accuracy)]]
    if description.metric != "accuracy":
        rows.append([METRIC_NAMES[description.metric], with_interval(test.score)])
    yield _table(["Metric", "Score"], rows)
    yield _table(
        ["Class", "Test images", "Precision", "Recall", "F1"],
        [[row.name, f"{row.images:,}", *map(percent, (row.precision, row.recall, row.f1))] for row in test.per_class],
    )
    if description.screening and description.screening.test:
        yield what_review_buys(description.screening.test)
    if description.trial != summary.best.trial:
        yield "This is not the study's winner. If it was chosen for its test score, that score is too high."
    stored = [entry for entry in summary.finalists if entry.trial == description.trial]
    if any(summary.is_less_trained(entry) and entry.images_seen == description.images_seen for entry in stored):
        yield "These weights were trained less than the winner's, so the architecture may do better than this."
    if summary.test_uses > 1:
        yield f"The study has used this test set {summary.test_uses} times."


def _threshold(description: ModelDescription) -> Iterator[str]:
    if description.threshold is None:
        return
    yield "## Threshold"
    yield (
        f"An image is {escaped(str(description.positive))} when that class's probability reaches "
        f"{exactly(description.threshold)}, and else the likeliest other class. `example.py` applies this rule."
    )
    if point := description.operating_point:
        yield f"It was set for a recall of {percent(point.min_recall)}, on images held out of training."
        measured = {"held out": point.out_of_fold, "test": point.test}
        rows = [[name, *_alarms(alarms)] for name, alarms in measured.items() if alarms]
        yield _table(["Images", "Caught", "False alarms"], rows)


def _alarms(alarms: Alarms) -> list[str]:
    return [
        f"{alarms.caught:,} of {alarms.positives:,}: {with_interval(alarms.recall)}",
        f"{alarms.false_alarms:,} of {alarms.negatives:,}: {with_interval(alarms.false_alarm_rate)}",
    ]


def _network(description: ModelDescription) -> Iterator[str]:
    yield "## Network"
    rows = [["Architecture", description.architecture], ["Parameters", f"{description.parameter_count:,}"]]
    if latency := description.latency:
        setting = f"{latency.device}, {latency.runtime}, {latency.precision}, threads: {latency.threads}"
        rows.append(["Latency for one image", f"{latency.milliseconds:.3g} ms ({setting})"])
        rows += [["Size of model.onnx", megabytes(latency)]] * bool(latency.megabytes)
    else:
        rows.append(["Latency for one image", "not measured"])
    if extractor := description.blueprint.params.extractor:
        rows.append(["Backbone", f"{extractor.backbone}, from timm"])
        rows.append(["Backbone's licence", description.backbone_licence or "not stated: ask its publisher"])
    elif description.blueprint.params.code_digest:
        rows.append(["Code", "its maker's own, which is not in this folder: model.onnx runs without it"])
    else:
        rows.append(["Backbone", "none: trained from scratch"])
    yield _table(["Property", "Value"], rows)


def _quantisation(description: ModelDescription) -> Iterator[str]:
    if not (record := description.quantisation):
        return
    yield "## 8 bits"
    yield f"`model.onnx` is in int8, and every figure in this card was measured on that file. {_METHODS[record.method]}"
    yield escaped(" ".join(int8_sentences(description)))
    yield (
        f"A greater loss there than the tolerance, {percent(record.tolerance)}, is refused. The weights may "
        "have been trained on those images, so only the test scores say how good the model is."
    )


def _data(summary: Summary) -> Iterator[str]:
    data = summary.data
    yield "## Data"
    # The card is passed on, so it leaves out where the data lies on this machine.
    yield (
        f"{escaped(Path(data.source).name)}, with the fingerprint {escaped(data.fingerprint)}. "
        f"The median image has {data.native_size[0]}×{data.native_size[1]} pixels."
    )
    yield _table(
        ["Output", "Class", *(side.capitalize() for side in data.counts)],
        [
            [str(index), name, *(f"{counts[index]:,}" for counts in data.counts.values())]
            for index, name in enumerate(data.classes)
        ],
    )


def _use(description: ModelDescription, difference: float) -> Iterator[str]:
    (height, width), channels = description.preprocessing.shape, description.preprocessing.channels
    yield _USE.rstrip()
    yield (
        f"The input `pixels` is uint8, batch × {height} × {width} × {channels} ({'RGB' if channels == 3 else 'grey'}): "
        "the whole photo, turned upright and stretched to that shape. "
        f"The output `probabilities` is float32, batch × {len(description.classes)}."
    )
    if screening := description.screening:
        yield (
            "The second output, `unfamiliarity`, has a number for each image. Above "
            f"{exactly(screening.unfamiliar_above)} the image is unlike the training images, and its probabilities "
            "say little."
        )
    if brightness := description.preprocessing.brightness:
        yield "Float and 16-bit images are first scaled so that {:g} is 0 and {:g} is 255.".format(*brightness)
    rival = "the same file on one image at a time" if description.runs_only_in_onnx else "torch"
    yield (
        f"Before this folder was written, `example.py` and {rival} classified images of the study at batch sizes "
        f"{' and '.join(map(str, BATCH_SIZES))}. No probability differed by more than {difference:.1e}."
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    columns = [Column(title, numeric=False) for title in header]
    return markdown_grid(Table("", [dict(zip(columns, map(Cell, row), strict=True)) for row in rows]))
