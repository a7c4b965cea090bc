"""The study file that `init` writes: the default space, spelled out and fitted to a dataset."""

import json
import re
from pathlib import Path

import numpy as np

from bench.data.dataset import Dataset
from bench.data.samples import Columns
from bench.data.sides import TEST
from bench.locations import shipped_studies
from bench.preparation import rare_class
from bench.space import ends_or_choices
from bench.study_file import DEFAULT_STUDY, read_study_file


def fitted_study_file(
    dataset: Dataset, out: Path, test_path: Path | None, group_by: str | None, columns: Columns
) -> str:
    def place(path: Path) -> str:
        path, home = path.resolve(), out.resolve().parent
        return _quoted((path.relative_to(home) if path.is_relative_to(home) else path).as_posix())

    rare = rare_class(dataset, np.flatnonzero(dataset.given != TEST))
    lines = [
        *(f"# {' '.join(line.split())}" for line in dataset.audit.lines(examples=0)),
        "#",
        "# A parameter is a value (fixed), a list (choices), or { min = …, max = …, log = true } (a range).",
        f"description = {_quoted(f'Images from {dataset.source.resolve().name}')}",
        'time = "120s"',
        'families = ["cnn", "pretrained"]',
        "",
        "[data]",
        f"path = {place(dataset.source)}  # relative to this file",
        *([f"test_path = {place(test_path)}"] if test_path else []),
        f"group_by = {_quoted(group_by)}" if group_by else '# group_by = "subfolder"  # keeps related photos together',
        *(f"{kind}_column = {_quoted(title)}" for kind, title in columns._asdict().items() if title),
        "",
        "[aim]",
        'metric = "f1"  # the macro average; or accuracy, balanced_accuracy, positive_f1',
        f"positive = {_quoted(rare)}  # the rarer class" if rare else f"# positive = {_quoted(dataset.classes[-1])}",
        "# min_recall = 0.99",
        "# max_latency_ms = 5",
        "",
    ]
    default = shipped_studies()[DEFAULT_STUDY]
    sizes = read_study_file(default).spaces["cnn"].for_images_of(max(dataset.native_size)).domains["image_size"]
    spaces = default.read_text(encoding="utf-8").partition("\n\n")[2]
    fitted = re.sub(r"(?m)^image_size = .*", f"image_size = {ends_or_choices(sizes)}", spaces, count=1)
    return "\n".join([*lines, fitted])


def _quoted(text: str) -> str:
    """JSON's string escapes are TOML's too."""
    return json.dumps(text, ensure_ascii=False)
