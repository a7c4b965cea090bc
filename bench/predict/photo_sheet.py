"""The picture of `predict --show`: each photo beside its heat map, with the prediction under them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from bench.predict.drawing import FAINT, INK, RIGHT, WRONG, fitted, save_page, write
from bench.predict.grad_cam import heat_map
from bench.predict.model import Model
from bench.predict.occlusion import occlusion_map
from bench.predict.predictions import UNKNOWN, Predictions, true_classes
from bench.predict.torch_runtime import Classifier
from bench.system.notation import percent

MAX_PHOTOS = 24
COLUMNS = 3
SIDE = 200
GAP = 4


def draw_predictions(path: Path, model: Model, predictions: Predictions) -> None:
    truths = true_classes(predictions)
    mistaken = (truths != UNKNOWN) & (truths != predictions.chosen)
    shown = choose_photos(mistaken, predictions.confidences)
    method, heat_of = _heat_maps(model)
    # "No crack" is nowhere in particular, so a model that looks for one thing always shows that thing.
    positive = model.positive if len(model.classes) == 2 else None
    panels = []
    for index in shown:
        item, chosen = predictions.inputs[index], predictions.chosen[index]
        photo = fitted(item.source(), SIDE, model.description)
        heat = heat_of(model.pixels(item.source()), chosen if positive is None else positive)
        if positive is not None:
            heat *= np.sqrt(predictions.probabilities[index, positive])
        panel = _side_by_side(photo, _overlaid(photo, heat))
        _caption(panel, predictions, index, truths[index])
        panels.append(panel)
    subject = "the predicted class" if positive is None else model.classes[positive]
    notes = [f"Each photo beside its {method} map: bright is evidence for {subject}."]
    if len(shown) < len(truths):
        order = "the most confident mistakes, then " * bool(mistaken.any())
        notes.append(f"{len(shown)} of {len(truths):,} images: {order}an even sample.")
    save_page(path, model.description, notes, panels, COLUMNS)


def _heat_maps(model: Model) -> tuple[str, Callable[[np.ndarray, int], np.ndarray]]:
    if model.description.blueprint.params.code_digest:
        return "occlusion", partial(occlusion_map, model.runtime)
    return "Grad-CAM", partial(heat_map, Classifier(model.folder, model.description))


def choose_photos(mistaken: np.ndarray, confidences: np.ndarray) -> list[int]:
    """All of a few photos, in order. Of many, mistakes take up to half the places, and the rest are evenly spread."""
    if len(mistaken) <= MAX_PHOTOS:
        return list(range(len(mistaken)))
    by_confidence = np.argsort(-confidences, kind="stable")
    mistakes = by_confidence[mistaken[by_confidence]][: MAX_PHOTOS // 2]
    others = np.delete(np.arange(len(mistaken)), mistakes)
    spread = np.linspace(0, len(others) - 1, MAX_PHOTOS - len(mistakes)).round().astype(int)
    return [*mistakes.tolist(), *others[spread].tolist()]


def _overlaid(photo: Image.Image, heat: np.ndarray) -> Image.Image:
    levels = Image.fromarray(np.rint(heat * 255).astype(np.uint8)).resize(photo.size, Image.Resampling.BICUBIC)
    colours = ImageOps.colorize(levels, black="#10104a", mid="#e0452c", white="#fff45c")
    return Image.blend(photo.convert("L").convert("RGB"), colours, 0.6)


def _side_by_side(photo: Image.Image, overlaid: Image.Image) -> Image.Image:
    panel = Image.new("RGB", (2 * SIDE + GAP, photo.height + 46), "white")
    panel.paste(photo, (0, 0))
    panel.paste(overlaid, (photo.width + GAP, 0))
    return panel


def _caption(panel: Image.Image, predictions: Predictions, index: int, truth: int) -> None:
    chosen, baseline = predictions.chosen[index], panel.height - 26
    colour = INK if truth == UNKNOWN else RIGHT if truth == chosen else WRONG
    end = write(panel, (0, baseline), predictions.classes[chosen], 16, colour, 150 if colour == WRONG else 250)
    end = write(panel, (end + 8, baseline), percent(predictions.probabilities[index, chosen]), 16, colour)
    if truth != UNKNOWN:
        verdict = "correct" if truth == chosen else f"wrong: is {predictions.classes[truth]}"
        write(panel, (end + 12, baseline), verdict, 14, colour)
    write(panel, (0, baseline + 19), str(Path(*Path(predictions.inputs[index].name).parts[-2:])), 13, FAINT)
