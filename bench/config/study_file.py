"""Reads a study file. What it leaves out of a family's space comes from the shipped default."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from bench.config.params import MOST_MEMBERS, Params
from bench.config.space import Domain, Range, Space, Value, Values
from bench.config.spec import AimSpec, DataSpec, PublishedSpec, Recipe, Spec
from bench.config.validation import Frozen, require_known_keys, validated
from bench.system.errors import UserError
from bench.system.locations import shipped_studies

DEFAULT_STUDY = "default"
Table = dict[str, Any]


class _Document(Frozen):
    description: str = ""
    time: str | float | None = None
    families: list[str] | None = Field(None, min_length=1)
    sampler: Literal["tpe", "random"] = "tpe"
    pruning: bool = True
    committee: int = Field(2, ge=1, le=MOST_MEMBERS)
    data: Table = {}
    aim: Table = {}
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
    (document, tables), (_, defaults) = _read(file), _read(shipped_studies()[DEFAULT_STUDY])
    require_known_keys(document.families or [], Params.types, f"{file}, families")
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
        committee=document.committee,
        data=data.changed(**paths),
        aim=validated(AimSpec, document.aim, f"{file}, [aim]"),
        families=tuple(dict.fromkeys(document.families or defaults)),
        spaces={
            family: _space(family, defaults.get(family, {}), tables.get(family, {}), file)
            for family in defaults | tables | dict.fromkeys(document.families or [])
        },
        baselines=baselines,
    )


def _read(file: Path) -> tuple[_Document, dict[str, Table]]:
    """With the table of each family."""
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Write Windows paths with / or in 'single quotes'." if "\\" in file.read_text("utf-8-sig") else ""
        raise UserError(f"{file} is not valid TOML: {error}.{hint}") from None
    except OSError as error:
        raise UserError(f"Cannot read the study file {file}: {error.strerror}.") from None
    require_known_keys(values, {*_Document.model_fields, *Params.types}, str(file))
    tables = {family: values.pop(family) for family in Params.types if family in values}
    if wrong := [family for family, table in tables.items() if not isinstance(table, dict)]:
        raise UserError(f"{file}: {wrong[0]} is a table of parameters. Write it as [{wrong[0]}].")
    return validated(_Document, values, str(file)), tables


def _space(family: str, defaults: Table, own: Table, file: Path) -> Space:
    kind, table, where = Params.types[family], defaults | own, f"{file}, [{family}]"
    [listed] = _changes(kind, [table.pop("only", {})], kind.settable(), f"{where}, only")
    stronger = _stronger(kind, table.pop("stronger", []), own, where) if kind.naming_field else ()
    lists = {"start": kind.settable()} | ({kind.refinement_field: kind.settable(True)} if kind.refinement_field else {})
    require_known_keys(table, kind.settable() | set(lists), where)
    table = table | {"image_size": table.get("image_size", kind.model_fields["image_size"].default)}
    domains = {name: _domain(kind, name, entry, where) for name, entry in table.items() if name not in lists}
    has_range = any(isinstance(domains.get(name), Range) for name in ("image_size", "aspect_ratio"))
    if (name := kind.naming_field) and (has_range or domains[name] == ("",)):
        raise UserError(f"{where}: image_size, aspect_ratio and {name} each take a value or a list, like [112, 224].")
    starts, *refinements = (_changes(kind, table.get(key, []), keys, f"{where}, {key}") for key, keys in lists.items())
    stated = frozenset(() if file in shipped_studies().values() else own.keys() & domains.keys())
    if "only" not in own:
        chosen = {*own, *(starts[0] if starts and "start" in own else ())}
        listed = {name: value for name, value in listed.items() if name not in chosen}
    # In a file that gives only `image_size`, that is the side of a square.
    keeps_shape = not {"image_size", "aspect_ratio"} & stated
    return Space(family, domains, starts, next(iter(refinements), []), listed, stated, keeps_shape, stronger)


def _stronger(kind: type[Params], names: object, own: Table, where: str) -> tuple[str, ...]:
    """Those of the defaults go only with the default backbones."""
    assert kind.naming_field
    if kind.naming_field in own and "stronger" not in own:
        return ()
    listed = names if isinstance(names, list) else [names]
    return tuple(str(_value(kind, kind.naming_field, name, f"{where}, stronger")) for name in listed)


def _changes(kind: type[Params], tables: object, keys: set[str], where: str) -> list[Values]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UserError(f"{where}: expected a list of tables, such as [{{ epochs = 5 }}], or [] for none.")
    for table in tables:
        require_known_keys(table, keys, where)
    return [{name: _value(kind, name, value, where) for name, value in table.items()} for table in tables]


def _value(kind: type[Params], name: str, value: object, where: str) -> Value:
    if isinstance(value, bool):
        raise UserError(f"{where}: {name} cannot be true or false. Give it a number or a name.")
    return getattr(validated(kind, {name: value}, where), name)


def _domain(kind: type[Params], name: str, entry: object, where: str) -> Domain:
    if not isinstance(entry, dict):
        choices = entry if isinstance(entry, list) else [entry]
        if not choices:
            raise UserError(f"{where}: {name} has no choices. Give it a value, a list, or {{ min = …, max = … }}.")
        return tuple(dict.fromkeys(_value(kind, name, choice, where) for choice in choices))
    if kind.model_fields[name].annotation not in (int, float):
        raise UserError(f"{where}: {name} is not a number, so it takes a value or a list, not a range.")
    written = validated(Range, entry, f"{where}, {name}")
    ends = {end: _value(kind, name, getattr(written, end), where) for end in ("min", "max")}
    if written.min > written.max:
        raise UserError(f"{where}: {name} has min {written.min} above max {written.max}. Swap them.")
    if written.log and written.min <= 0:
        raise UserError(f"{where}: {name} has log = true, so its min must be above 0.")
    return (ends["min"],) if written.min == written.max else written.changed(**ends)


def _recipe(table: Table, where: str) -> Recipe:
    kind = next(iter(Params.types.values()))
    require_known_keys(table, kind.settable() | {"name", "published"}, where)
    values = dict(table)
    name, published = values.pop("name", "baseline"), values.pop("published", None)
    return Recipe(
        name=str(name),
        params=validated(kind, values, where),
        published=None if published is None else validated(PublishedSpec, published, f"{where}, published"),
    )
