"""Reads a study file. What it leaves out of a family's space comes from the shipped default."""

import difflib
import tomllib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from bench.config.arguments import plain_value, split_arguments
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
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    repeats: int = Field(2, ge=1, le=100)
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


def read_study_file(file: Path, custom: object = None) -> Spec:
    """`custom` is from Python: a function, or changes to the table of the family that takes one."""
    (document, tables), (_, defaults) = _read(file), _read(shipped_studies()[DEFAULT_STUDY])
    if custom is not None:
        document, tables = _with_custom(document, tables, custom)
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
        repeats=document.repeats,
        pruning=document.pruning,
        committee=document.committee,
        data=data.changed(**paths),
        aim=validated(AimSpec, document.aim, f"{file}, [aim]"),
        families=tuple(dict.fromkeys(document.families or _with_arguments(tables) or defaults)),
        spaces={
            family: _space(family, _defaults_of(family, defaults), tables.get(family, {}), file)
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


def _with_arguments(families: Iterable[str]) -> list[str]:
    return [family for family in families if Params.types[family].takes_arguments]


def _with_custom(document: _Document, tables: dict[str, Table], custom: object) -> tuple[_Document, dict[str, Table]]:
    [family] = _with_arguments(Params.types)
    if not (callable(custom) or isinstance(custom, dict)):
        raise UserError(f"custom = {custom!r}: give a function that returns a torch module, or a dict like [{family}].")
    given: Table = custom if isinstance(custom, dict) else {str(Params.types[family].naming_field): custom}
    families = document.families and [*document.families, family]
    return document.changed(families=families), tables | {family: tables.get(family, {}) | given}


def _defaults_of(family: str, defaults: dict[str, Table]) -> Table:
    kind = Params.types[family]
    if not kind.defaults_from:
        return defaults.get(family, {})

    def fitting(table: Table) -> Table:
        return {name: entry for name, entry in table.items() if name in kind.settable()}

    source = defaults[kind.defaults_from]
    # Muon would rescale the filters of a module that brings trained weights.
    plain = {"start": list(map(fitting, source["start"])), "only": fitting(source["only"]), "optimiser": "adamw"}
    return fitting(source) | plain


def _space(family: str, defaults: Table, own: Table, file: Path) -> Space:
    kind, where = Params.types[family], f"{file}, [{family}]"
    own, arguments, function = split_arguments(kind, own, where)
    table = defaults | own
    [listed] = _changes(kind, [table.pop("only", {})], kind.settable(), f"{where}, only")
    stronger = _stronger(kind, table.pop("stronger", []), own, where) if "stronger" in defaults else ()
    lists = {"start": {*kind.settable(), *arguments}} | (
        {kind.refinement_field: kind.settable(True)} if kind.refinement_field else {}
    )
    require_known_keys(table, kind.settable() | set(lists), where)
    table = table | {"image_size": table.get("image_size", kind.model_fields["image_size"].default)}
    domains = {name: _domain(kind, name, entry, where) for name, entry in table.items() if name not in lists}
    has_range = any(isinstance(domains.get(name), Range) for name in ("image_size", "aspect_ratio"))
    domains |= {name: _domain(kind, name, entry, f"{where}, arguments") for name, entry in arguments.items()}
    if not kind.takes_arguments and (name := kind.naming_field) and (has_range or domains[name] == ("",)):
        raise UserError(f"{where}: image_size, aspect_ratio and {name} each take a value or a list, like [112, 224].")
    starts, *refinements = (_changes(kind, table.get(key, []), keys, f"{where}, {key}") for key, keys in lists.items())
    is_default = file == shipped_studies()[DEFAULT_STUDY] and not kind.takes_arguments
    stated = frozenset(() if is_default else own.keys() & domains.keys()).union(arguments)
    if "only" not in own:
        chosen = {*own, *(starts[0] if starts and "start" in own else ())}
        listed = {name: value for name, value in listed.items() if name not in chosen}
    # In a file that gives only `image_size`, that is the side of a square.
    keeps_shape = not {"image_size", "aspect_ratio"} & stated
    space = Space(family, domains, starts, next(iter(refinements), []), listed, stated, keeps_shape, stronger)
    return replace(space, arguments=frozenset(arguments), function=function)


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
    if name not in kind.model_fields:
        return plain_value(name, value, where)
    if isinstance(value, bool):
        raise UserError(f"{where}: {name} cannot be true or false. Give it a number or a name.")
    return getattr(validated(kind, {name: value}, where), name)


def _domain(kind: type[Params], name: str, entry: object, where: str) -> Domain:
    if not isinstance(entry, dict):
        choices = entry if isinstance(entry, list) else [entry]
        if not choices:
            raise UserError(f"{where}: {name} has no choices. Give it a value, a list, or {{ min = …, max = … }}.")
        return tuple(dict.fromkeys(_value(kind, name, choice, where) for choice in choices))
    if name in kind.model_fields and kind.model_fields[name].annotation not in (int, float, int | None):
        raise UserError(f"{where}: {name} is not a number, so it takes a value or a list, not a range.")
    written = validated(Range, entry, f"{where}, {name}")
    ends = {end: _value(kind, name, getattr(written, end), where) for end in ("min", "max")}
    if written.min > written.max:
        raise UserError(f"{where}: {name} has min {written.min} above max {written.max}. Swap them.")
    if written.log and written.min <= 0:
        raise UserError(f"{where}: {name} has log = true, so its min must be above 0.")
    return (ends["min"],) if written.min == written.max else written.changed(**ends)


def _recipe(table: Table, where: str) -> Recipe:
    own = [family for family in _with_arguments(Params.types) if Params.types[family].naming_field in table]
    kind = Params.types[next(iter(own or Params.types))]
    table, arguments, _ = split_arguments(kind, table, where)
    require_known_keys(table, kind.settable() | {"name", "published"}, where)
    values = dict(table)
    name, published = values.pop("name", "baseline"), values.pop("published", None)
    params = validated(kind, values, where).changed(
        **{key: plain_value(key, one, where) for key, one in arguments.items()}
    )
    point: dict[str, Domain] = {key: (value,) for key, value in params.in_effect.items()}
    return Recipe(
        name=str(name),
        params=params,
        space=Space(params.family, point, arguments=frozenset(arguments)) if own else None,
        published=None if published is None else validated(PublishedSpec, published, f"{where}, published"),
    )
