"""`predict --review`: one offline page on which a person labels the doubtful photos."""

import base64
import hashlib
from importlib import resources
from pathlib import Path

import numpy as np

from bench.data.files import StoredFile
from bench.data.grid import as_jpeg
from bench.data.inputs import Input
from bench.predict.drawing import fitted
from bench.predict.predictions import Predictions
from bench.report.rendering import render
from bench.report.screening import review_reasons
from bench.store.model_folder import ModelDescription
from bench.system.atomic import write_atomically
from bench.system.threads import map_batches

PAGE_MARK = "<!-- Written by run-bench predict --review -->"
MOST_PHOTOS, SIDE, SUGGESTIONS = 500, 280, 3


def write_review_page(path: Path, description: ModelDescription, predictions: Predictions) -> None:
    marked, reasons = int(predictions.review.sum()), review_reasons(predictions)
    shown = np.argsort(-predictions.doubt, kind="stable")[: min(marked, MOST_PHOTOS)].tolist()

    def card(index: int) -> dict[str, object]:
        item, row, chosen = predictions.inputs[index], predictions.probabilities[index], predictions.chosen[index]
        likeliest = list(dict.fromkeys([int(chosen), *np.argsort(-row).tolist()]))[:SUGGESTIONS]
        return {
            "name": item.name,
            "file": _file_of(item),
            "jpeg": as_jpeg(fitted(item.source(), SIDE, description)),
            "reason": reasons[index],
            "suggestions": [(predictions.classes[one], float(row[one])) for one in likeliest],
        }

    script = (resources.files("bench.report") / "templates/review.js").read_text(encoding="utf-8")
    page = render(
        "review.html",
        description=description,
        cards=list(map_batches(lambda batch: list(map(card, batch)), shown, 8)),
        mark=PAGE_MARK,
        marked=marked,
        total=len(predictions.chosen),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_atomically(path, page.encode(errors="replace"))


def _file_of(item: Input) -> str:
    """Empty for an image inside an archive or a table, which no list of files can name."""
    is_own_file = isinstance(item.image, StoredFile) and Path(item.name).is_file()
    return str(Path(item.name).absolute()) if is_own_file else ""
