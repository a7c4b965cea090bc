"""The options of a run, as the command line and `run_study` both take them."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from bench.config.spec import AimSpec, DataSpec, Metric, Spec
from bench.config.validation import Frozen, validated
from bench.system.addresses import without_credentials
from bench.system.errors import UserError
from bench.system.locations import DEFAULT_RESULTS
from bench.system.shell import shell_words

DEFAULT_SECONDS = 120.0
_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


class Options(Frozen):
    """Each field is the option of that name; `from_study` is `--from`. None leaves it to the study file."""

    study: str | Path | None = None
    data: Path | None = None
    test_data: Path | None = None
    limit: int | None = None
    group_by: str | None = None
    path_column: str | None = None
    label_column: str | None = None

    time: str | float | None = None
    trials: int | None = Field(None, ge=1)

    metric: Metric | None = None
    positive: str | None = None
    min_recall: float | None = None
    max_latency_ms: float | None = None
    max_params: int | None = None
    max_size_mb: float | None = None
    tolerance: float | None = None

    family: str | None = None
    custom: Any = Field(None, exclude=True)
    """From Python: the function that builds a network, or a dict like the study file's table for it."""
    sampler: Literal["tpe", "random", "grid"] | None = None
    repeats: int | None = Field(None, ge=1, le=100)
    baselines: bool | None = None
    from_study: str | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    only: Path | None = None

    name: str | None = None
    results: Path = DEFAULT_RESULTS
    workers: int | None = Field(None, ge=1, le=1024)
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    tracking_uri: str | None = None
    ray: str | None = None

    def aim(self, spec: Spec) -> AimSpec:
        return validated(AimSpec, spec.aim.model_dump() | self._given(*AimSpec.model_fields), "Options")

    def data_spec(self, spec: Spec) -> DataSpec:
        given = self._given("limit", "group_by", "path_column", "label_column")
        if self.data:
            given |= {"path": self.data, "test_path": None}
        if self.test_data:
            given["test_path"] = self.test_data
        return validated(DataSpec, spec.data.model_dump() | given, "Options")

    def seconds(self, spec: Spec) -> float | None:
        """The time that this invocation may take, if it has a limit."""
        if self.time is not None:
            return parse_duration(self.time)
        if self.trials or self.only:
            return None
        if spec.time is None:
            return None if self.is_grid(spec) else DEFAULT_SECONDS
        return parse_duration(spec.time)

    def sampling(self) -> dict[str, Any]:
        """What overrules the study file."""
        return self._given("sampler", "repeats")

    def is_grid(self, spec: Spec) -> bool:
        return (self.sampler or spec.sampler) == "grid" and not self.only

    def study_name(self, spec: Spec) -> str:
        name = self.name
        if name is None and spec.file.stem == "default" and self.data:
            name = name_of_data(self.data)
        name = spec.file.stem if name is None else name
        if not re.fullmatch(r'[^.\s/\\:*?"<>|][^\x00-\x1f/\\:*?"<>|]{0,99}', name) or name.startswith("mlflow"):
            raise UserError(f"{name!r} cannot name a study's folder: give --name a plain name, such as my-photos.")
        return name

    def command(self, program: str) -> str:
        """What repeats this run."""
        words = []
        for field, value in self.model_dump(exclude_defaults=True).items():
            flag = "from" if field == "from_study" else field.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            else:
                words += [f"--{flag}", without_credentials(value) if field in ("tracking_uri", "ray") else str(value)]
        return f"{program} {shell_words(words)}"

    def _given(self, *fields: str) -> dict[str, object]:
        return self.model_dump(include=set(fields), exclude_none=True)


def name_of_data(path: Path) -> str:
    path = path.expanduser().resolve()
    return (
        path.name
        if path.is_dir()
        else re.sub(r"(\.(zip|csv|tsv|gz|tar|tgz|parquet|jsonl|json|txt))+$", "", path.name, flags=re.I)
    )


def parse_duration(text: str | float) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*([a-z]*)", str(text).strip().lower())
    if not match or match[2] not in _UNITS or not float(match[1]):
        raise UserError(f"'{text}' is not a time: write a number above 0 and a unit, such as 120s, 5m or 2h.")
    return float(match[1]) * _UNITS[match[2]]
