"""`evaluate_models`: model folders scored on labelled images, and compared there."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from bench.config.spec import AimSpec, Metric
from bench.config.validation import validated
from bench.data.audit import Finding
from bench.data.catalogue import group_images
from bench.data.grid import as_jpeg
from bench.data.inputs import Input
from bench.data.labelled import read_for_scoring
from bench.data.preprocess import UnreadableImage, open_upright
from bench.data.recognition import scan_images
from bench.data.samples import Columns
from bench.export.ownership import check_csv_target, check_page_target
from bench.predict.model import Model, classify, load_model
from bench.predict.predictions import Predictions
from bench.report.evaluation import left_out_sentences, listed
from bench.report.evaluation_files import FIRST_COLUMNS, PAGE_MARK, write_evaluation_csv, write_evaluation_page
from bench.search.comparing import Comparison, SharedClasses
from bench.store.evaluation import Difference, Evaluation, ModelScore, Overlap
from bench.store.manifest import Manifest
from bench.store.study_folder import StudyFolder
from bench.store.summary import Picture
from bench.study.benchmarks import study_of
from bench.study.exposure import Candidates, count_use, find_exposure
from bench.system.errors import UserError
from bench.system.locations import DEFAULT_RESULTS
from bench.system.progress import Progress, no_progress

MOST_MISTAKES, PICTURE_SIZE = 36, 224
AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class _Data:
    """The readable images that have a label."""

    inputs: list[Input]
    images: Candidates
    labels: np.ndarray
    """Numbers of the shared classes."""
    sides: np.ndarray
    unreadable: Finding
    ignored: Finding


@dataclass
class _Entrant:
    name: str
    model: Model
    classes: np.ndarray
    """The shared number of each."""
    unknown_classes: dict[str, int]
    eligible: np.ndarray
    """A mask of the images that it can be scored on, as is `tested_on` of its study's test images."""
    tested_on: np.ndarray
    overlap: Overlap | None = None


def evaluate_models(
    models: AnyPath | Iterable[AnyPath],
    data: AnyPath,
    *,
    csv: AnyPath | None = None,
    html: AnyPath | None = None,
    metric: Metric | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    device: str = "auto",
    results: AnyPath = DEFAULT_RESULTS,
    progress: Progress = no_progress,
) -> Evaluation:
    """Scores one model folder or several, all on the images whose class each knows and that none was trained on.

    `metric` decides the comparison, and is by default the first model's. `results` holds the studies of exports.
    """
    _check_targets(csv, html)
    loaded = _load([models] if isinstance(models, str | os.PathLike) else list(models), device)
    classes = SharedClasses([model.classes for model in loaded.values()])
    aim = _aim(list(loaded.values()), metric, classes)
    labelled = _read(Path(data).expanduser(), Columns(path_column, label_column), classes, progress)
    entrants = [
        _admit(name, model, numbers, labelled, Path(results).expanduser(), progress)
        for (name, model), numbers in zip(loaded.items(), classes.of_model, strict=True)
    ]
    rows = _common_rows(entrants, labelled, aim.positive_among(classes.names) if aim.metric == "positive_f1" else None)
    _count_test_uses(entrants, rows)
    comparison = Comparison(classes.names, labelled.labels[rows], labelled.images.groups[rows], aim)
    inputs = [labelled.inputs[row] for row in rows.tolist()]
    scored = [_score(entrant, inputs, comparison, progress) for entrant in entrants]
    evaluation = Evaluation(
        data=str(data),
        metric=aim.metric,
        positive=aim.positive,
        classes=classes.names,
        labelled=len(labelled.inputs),
        images=len(rows),
        groups=len(np.unique(labelled.images.groups[rows])),
        has_own_split=len(np.unique(labelled.sides[rows])) > 1,
        unreadable=labelled.unreadable,
        ignored=labelled.ignored,
        models=[score for score, _ in scored],
        differences=_differences(scored, comparison),
    )
    # Scoring can take long enough for the user to have put something there.
    _check_targets(csv, html)
    if csv:
        write_evaluation_csv(Path(csv), evaluation)
    if html:
        write_evaluation_page(Path(html), evaluation)
    return evaluation


def _check_targets(csv: AnyPath | None, html: AnyPath | None) -> None:
    if csv and html and Path(csv).resolve() == Path(html).resolve():
        raise UserError(f"--csv and --html are both {csv}: give each a file of its own.")
    if csv:
        check_csv_target(Path(csv), "evaluate", FIRST_COLUMNS)
    if html:
        check_page_target(Path(html), "--html", "evaluate", PAGE_MARK)


def _load(paths: list[AnyPath], device: str) -> dict[str, Model]:
    models = {str(path): load_model(Path(path).expanduser(), device) for path in paths}
    if not models:
        raise UserError("Name a model to evaluate: a folder that `export` wrote, or a study's folder.")
    if len({model.folder.resolve() for model in models.values()}) < len(paths):
        raise UserError("A model is named twice: name each once. A study's folder is its best/.")
    return models


def _aim(models: list[Model], metric: Metric | None, classes: SharedClasses) -> AimSpec:
    positives = classes.numbers(filter(None, (model.description.positive for model in models)))
    positive = classes.names[positives[0]] if len(positives) else None
    aim = validated(AimSpec, {"metric": metric or models[0].description.metric, "positive": positive}, "evaluate")
    if aim.metric == "positive_f1" and positive is None:
        raise UserError("No model has a positive class: give another --metric than positive_f1.")
    return aim


def _read(path: Path, columns: Columns, classes: SharedClasses, progress: Progress) -> _Data:
    data = read_for_scoring(path, columns, classes.names)
    if not data.samples:
        raise UserError(f"The images in {path} have no labels: put them in a folder for each class, or see `predict`.")
    if not data.has_any_of(classes.names):
        raise UserError(
            f"The labels in {path} ({listed(sorted({sample.label for sample in data.samples}))}) are not the classes "
            f"of any model ({listed(classes.names)}): rename them, or choose their column with --label-column."
        )
    scan = scan_images(data.images, progress)
    unreadable = [f"{data.samples[position].name}: {reason}" for position, reason in scan.reasons.items()]
    if not (readable := [position for position in range(len(data.samples)) if position not in scan.reasons]):
        raise UserError(f"No image could be read ({unreadable[0]}): give photos in a common format, such as JPEG.")
    samples, facts = [data.samples[position] for position in readable], scan.facts[readable]
    names, digests = [sample.label for sample in samples], facts["digest"].astype(str)
    groups = group_images(samples, digests, facts["signature"], np.unique(names, return_inverse=True)[1])[0][-1]
    return _Data(
        inputs=[Input(data.samples[at].name, (data.samples[at].label,), data.images[at]) for at in readable],
        images=Candidates(digests, groups, names, np.arange(len(names)), facts["signature"].__getitem__),
        labels=classes.numbers(names),
        sides=np.array([sample.side for sample in samples]),
        unreadable=Finding.of(unreadable),
        ignored=Finding.of(data.ignored),
    )


def _admit(name: str, model: Model, classes: np.ndarray, data: _Data, results: Path, progress: Progress) -> _Entrant:
    known = np.isin(data.labels, classes)
    unknown = dict(Counter(data.images.labels[row] for row in np.flatnonzero(~known).tolist()).most_common())
    if not (study := study_of(model, results)):
        return _Entrant(name, model, classes, unknown, known, np.zeros_like(known))
    exposure = find_exposure(model.description, study, data.images, progress)
    overlap = Overlap(
        study=str(study.path),
        trained_on=int(exposure.trained_on.sum()),
        copies=int((exposure.seen & ~exposure.trained_on).sum()),
        unchecked=exposure.unchecked,
        source=Manifest.read(study).data.source,
    )
    return _Entrant(name, model, classes, unknown, known & ~exposure.seen, exposure.tested_on, overlap)


def _common_rows(entrants: list[_Entrant], data: _Data, needed_class: int | None) -> np.ndarray:
    rows = np.flatnonzero(np.all([entrant.eligible for entrant in entrants], axis=0))
    if not len(rows):
        reasons = [line for one in entrants for line in left_out_sentences(one.name, one.overlap, one.unknown_classes)]
        remedy = "Give other photos" + ", or evaluate one model at a time" * (len(entrants) > 1)
        raise UserError(" ".join(["No image is left to score.", *reasons, f"{remedy}."]))
    if needed_class is not None and needed_class not in data.labels[rows]:
        raise UserError("No image of the positive class is left to score: give another --metric than positive_f1.")
    return rows


def _count_test_uses(entrants: list[_Entrant], rows: np.ndarray) -> None:
    """Once a study, however many of its models are scored."""
    uses: dict[str, int | None] = {}
    for entrant in entrants:
        if (overlap := entrant.overlap) and (images := int(entrant.tested_on[rows].sum())):
            if overlap.study not in uses:
                uses[overlap.study] = count_use(StudyFolder(Path(overlap.study)))
            entrant.overlap = overlap.changed(test_images=images, test_uses=uses[overlap.study])


def _score(
    entrant: _Entrant, inputs: list[Input], comparison: Comparison, progress: Progress
) -> tuple[ModelScore, np.ndarray]:
    """With its predictions, as numbers of the shared classes."""
    about, labels = entrant.model.description, comparison.judge.labels
    predictions = classify(
        entrant.model, inputs, None, lambda _, done, total: progress(f"Scoring {entrant.name}", done, total), _changed
    )
    predicted, own_number = entrant.classes[predictions.chosen], np.zeros(comparison.judge.classes, int)
    own_number[entrant.classes] = np.arange(len(entrant.classes))
    of_true_class = predictions.probabilities[np.arange(len(labels)), own_number[labels]]
    positive = None if about.positive_index is None else entrant.classes[about.positive_index]
    score = ModelScore(
        model=entrant.name,
        architecture=about.architecture,
        precision=about.precision,
        study=about.study,
        positive=about.positive,
        threshold=about.threshold,
        generated_data=about.generated_data,
        overlap=entrant.overlap,
        unknown_classes=entrant.unknown_classes,
        result=comparison.result(predicted, of_true_class, about.test.trained_on if about.test else 0),
        f1=comparison.score(predicted, "f1"),
        balanced_accuracy=comparison.score(predicted, "balanced_accuracy"),
        catch=None if positive is None else comparison.catch(predicted, positive),
        mistakes=_mistakes(entrant.model, predictions, np.flatnonzero(predicted != labels), comparison.judge.groups),
    )
    return score, predicted


def _changed(name: str, reason: UnreadableImage) -> None:
    raise UserError(f"{name} can no longer be read ({reason}): run the command again.")


def _mistakes(model: Model, predictions: Predictions, wrong: np.ndarray, groups: np.ndarray) -> list[Picture]:
    confidences, pictures = predictions.confidences, []
    wrong = wrong[np.argsort(-confidences[wrong], kind="stable")]
    for row in wrong[np.sort(np.unique(groups[wrong], return_index=True)[1])][:MOST_MISTAKES].tolist():
        item = predictions.inputs[row]
        photo = open_upright(item.source(), PICTURE_SIZE, model.description.preprocessing.brightness)
        photo.thumbnail((PICTURE_SIZE, PICTURE_SIZE))
        pictures.append(
            Picture(
                name=item.name,
                label=item.label_hints[0],
                jpeg=as_jpeg(photo),
                predicted=predictions.classes[predictions.chosen[row]],
                confidence=float(confidences[row]),
            )
        )
    return pictures


def _differences(scored: list[tuple[ModelScore, np.ndarray]], comparison: Comparison) -> list[Difference]:
    judge, pairs = comparison.judge, list(combinations(sorted(scored, key=lambda one: -one[0].result.score.value), 2))
    return [
        Difference(
            first=first.model,
            second=second.model,
            # The best is chosen on these images, so every pair counts as a comparison.
            gap=judge.difference(ones, others, len(pairs)),
            only_first_right=int(((ones == judge.labels) & (others != judge.labels)).sum()),
            only_second_right=int(((ones != judge.labels) & (others == judge.labels)).sum()),
        )
        for (first, ones), (second, others) in pairs
    ]
