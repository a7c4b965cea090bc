"""Writes `suspects.csv`, and keeps pictures of its first rows for the report. No label is changed."""

from bench.config.params import Extractor
from bench.data.grid import as_jpeg
from bench.data.listing import is_container
from bench.schedule.costs import Costs
from bench.search.fitting import Scored
from bench.stats.label_doubts import doubted_labels
from bench.store.diagnosis import LabelCheck, Method
from bench.store.study_folder import StudyFolder
from bench.store.summary import Picture
from bench.study.inputs import shapes_of
from bench.study.shipping import thumbnails_of
from bench.system.atomic import write_atomically
from bench.system.spreadsheet import write_csv

COLUMNS = ("path", "label", "suggested", "confidence")
MOST_PICTURES = 24


def write_suspects(
    into: StudyFolder, costs: Costs, scored: Scored, method: Method, extractor: Extractor | None = None
) -> LabelCheck:
    """`into` has the study's other pictures already."""
    dataset = costs.subsets.dataset
    doubts = doubted_labels(scored.probabilities, dataset.labels[scored.rows])
    rows, source = scored.rows[doubts.positions], dataset.source.absolute()
    listed = [
        (dataset.names[row], dataset.classes[dataset.labels[row]], dataset.classes[suggested], round(confidence, 4))
        for row, suggested, confidence in zip(rows, doubts.suggested, doubts.confidence.tolist(), strict=True)
    ]
    # As `predict` names them: a table's rows are relative to its folder.
    home = source if is_container(source) else source.parent
    write_csv(into.suspects, COLUMNS, ((str(home / name), *rest) for name, *rest in listed))

    searched = [shape for space in costs.spaces.values() for shape in shapes_of(space)]
    thumbnails = thumbnails_of(dataset, rows[:MOST_PICTURES], searched) if listed else []
    pictures = [
        Picture(name=name, label=label, predicted=suggested, confidence=confidence, jpeg=as_jpeg(thumbnail))
        for (name, label, suggested, confidence), thumbnail in zip(listed, thumbnails, strict=False)
    ]
    write_atomically(into.pictures, into.read_pictures().changed(suspects=pictures).model_dump_json())
    return LabelCheck(
        method=method,
        backbone=extractor.backbone if extractor else None,
        images=len(scored.rows),
        suspects=len(rows),
        confident=int(doubts.is_confident.sum()),
    )
