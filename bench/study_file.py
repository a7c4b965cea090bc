"""Reads a study file. What it leaves out of a family's space comes from the shipped default."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field

from bench.errors import UserError
from bench.locations import shipped_studies
from bench.params import Family, Frozen, Params
from bench.space import Domain, Range, Space, Value, Values
from bench.spec import AimSpec, DataSpec, PublishedSpec, Recipe, Spec
from bench.validation import require_known_keys, validated

DEFAULT_STUDY = "default"
Table = dict[str, Any]

_SHAPE_OF_CNN = {"conv_layers", "convs_per_layer", "width_growth", "padding", "pooling_head", "input_scaling"}
_CHANGES_PIXELS = {"flips", "rotation", "shear", "zoom", "shift", "brightness"}
_EVERY = set(Params.model_fields) - {"family", "fine_tune"}
_KEYS: dict[Family, set[str]] = {
    "cnn": _EVERY - {"backbone"},
    "pretrained": _EVERY - _SHAPE_OF_CNN - _CHANGES_PIXELS - {"initialisation"},
}
_FINE_TUNE_KEYS = (_KEYS["pretrained"] | _CHANGES_PIXELS) - {"backbone", "image_size"}


class _Document(Frozen):
    description: str = ""
    time: str | float | None = None
    families: list[Family] = Field(list(get_args(Family)), min_length=1)
    sampler: Literal["tpe", "random"] = "tpe"
    pruning: bool = True
    data: Table = {}
    aim: Table = {}
    cnn: Table = {}
    pretrained: Table = {}
    baseline: list[Table] = []


def find_study_file(study: str | Path | None) -> Path:
    shipped = shipped_studies()
    if str(study or DEFAULT_STUDY) in shipped:
        return shipped[str(study or DEFAULT_STUDY)]
    file = Path(study or "").expanduser()
    if file.is_file():
        return file
    if file.is_dir():
        raise UserError(f"--study {study} is a folder, not a study file: for a folder of images use --data.")
    close = difflib.get_close_matches(str(study), shipped, 1)
    hint = f"did you mean '{close[0]}'?" if close else f"the shipped studies are {', '.join(shipped)}."
    raise UserError(f"There is no study file or shipped study '{study}': {hint}")


def read_study_file(file: Path) -> Spec:
    document, default = _read(file), _read(shipped_studies()[DEFAULT_STUDY])
    data = validated(DataSpec, document.data, f"{file}, [data]")
    paths = {key: file.parent / path.expanduser() for key in ("path", "test_path") if (path := getattr(data, key))}
    baselines = [_recipe(table, f"{file}, [[baseline]]") for table in document.baseline]
    if len({recipe.name for recipe in baselines}) < len(baselines):
        raise UserError(f"{file}: two baselines have one name. Give each its own.")
    return Spec(
        file=file,
        description=document.description,
        time=document.time,
        sampler=document.sampler,
        pruning=document.pruning,
        data=data.model_copy(update=paths),
        aim=validated(AimSpec, document.aim, f"{file}, [aim]"),
        families=tuple(dict.fromkeys(document.families)),
        spaces={
            family: _space(family, getattr(default, family) | getattr(document, family), f"{file}, [{family}]")
            for family in get_args(Family)
        },
        baselines=baselines,
    )


def _read(file: Path) -> _Document:
    try:
        return validated(_Document, tomllib.loads(file.read_text(encoding="utf-8-sig")), str(file))
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Write Windows paths with / or in 'single quotes'." if "\\" in file.read_text("utf-8-sig") else ""
        raise UserError(f"{file} is not valid TOML: {error}.{hint}") from None
    except OSError as error:
        raise UserError(f"Cannot read the study file {file}: {error.strerror}.") from None


def _space(family: Family, table: Table, where: str) -> Space:
    lists = {"start": _KEYS[family]} | ({"fine_tune": _FINE_TUNE_KEYS} if family == "pretrained" else {})
    require_known_keys(table, _KEYS[family] | set(lists), where)
    domains = {name: _domain(name, entry, where) for name, entry in table.items() if name not in lists}
    if family == "pretrained" and (isinstance(domains["image_size"], Range) or domains["backbone"] == ("",)):
        raise UserError(f"{where}: image_size and backbone each take a value or a list, such as [112, 224].")
    return Space(
        family, domains, *(_changes(table.get(key, []), keys, f"{where}, {key}") for key, keys in lists.items())
    )


def _changes(tables: object, keys: set[str], where: str) -> list[Values]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UserError(f"{where}: expected a list of tables, such as [{{ epochs = 5 }}], or [] for none.")
    for table in tables:
        require_known_keys(table, keys, where)
    return [{name: _value(name, value, where) for name, value in table.items()} for table in tables]


def _value(name: str, value: object, where: str) -> Value:
    if isinstance(value, bool):
        raise UserError(f"{where}: {name} cannot be true or false. Give it a number or a name.")
    return getattr(validated(Params, {name: value}, where), name)


def _domain(name: str, entry: object, where: str) -> Domain:
    if not isinstance(entry, dict):
        choices = entry if isinstance(entry, list) else [entry]
        if not choices:
            raise UserError(f"{where}: {name} has no choices. Give it a value, a list, or {{ min = …, max = … }}.")
        return tuple(dict.fromkeys(_value(name, choice, where) for choice in choices))
    if Params.model_fields[name].annotation not in (int, float):
        raise UserError(f"{where}: {name} is not a number, so it takes a value or a list, not a range.")
    written = validated(Range, entry, f"{where}, {name}")
    ends = {end: _value(name, getattr(written, end), where) for end in ("min", "max")}
    if written.min > written.max:
        raise UserError(f"{where}: {name} has min {written.min} above max {written.max}. Swap them.")
    if written.log and written.min <= 0:
        raise UserError(f"{where}: {name} has log = true, so its min must be above 0.")
    return (ends["min"],) if written.min == written.max else written.model_copy(update=ends)


def _recipe(table: Table, where: str) -> Recipe:
    require_known_keys(table, _KEYS["cnn"] | {"name", "published"}, where)
    values = dict(table)
    name, published = values.pop("name", "baseline"), values.pop("published", None)
    return Recipe(
        name=str(name),
        params=validated(Params, values, where),
        published=None if published is None else validated(PublishedSpec, published, f"{where}, published"),
    )
