"""The study file that `init` writes: the default space, spelled out and fitted to a dataset."""

import json
import re
from pathlib import Path

import numpy as np

from bench.config.space import ends_or_choices
from bench.config.study_file import DEFAULT_STUDY, read_study_file
from bench.data.dataset import Dataset
from bench.data.samples import Columns
from bench.data.split_names import TEST
from bench.report.audit import audit_lines
from bench.study.inputs import fitted_space, rare_class
from bench.system.locations import shipped_studies


def fitted_study_file(
    dataset: Dataset, out: Path, test_path: Path | None, group_by: str | None, columns: Columns
) -> str:
    def place(path: Path) -> str:
        path, home = path.resolve(), out.resolve().parent
        return _quoted((path.relative_to(home) if path.is_relative_to(home) else path).as_posix())

    rare = rare_class(dataset, np.flatnonzero(dataset.given != TEST))
    default = read_study_file(shipped_studies()[DEFAULT_STUDY])
    lines = [
        *(f"# {' '.join(line.split())}" for line in audit_lines(dataset.audit, examples=0)),
        "#",
        "# A parameter is a value (fixed), a list (choices), or { min = …, max = …, log = true } (a range).",
        f"description = {_quoted(f'Images from {dataset.source.resolve().name}')}",
        'time = "120s"',
        f"families = {json.dumps(default.families)}",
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
        "# max_size_mb = 5",
        "",
    ]
    domains = fitted_space(next(iter(default.spaces.values())), dataset).domains
    sizes, [ratio] = ends_or_choices(domains["image_size"]), ends_or_choices(domains["aspect_ratio"])
    spaces = default.file.read_text(encoding="utf-8").partition("\n\n")[2]
    fitted = re.sub(r"(?m)^image_size = .*", f"image_size = {sizes}", spaces, count=1)
    fitted = re.sub(
        r"(?m)^image_size = .*", rf"\g<0>\naspect_ratio = {ratio}  # width over height, as in the data", fitted
    )
    return "\n".join([*lines, fitted])


def _quoted(text: str) -> str:
    """JSON's string escapes are TOML's too."""
    return json.dumps(text, ensure_ascii=False)
