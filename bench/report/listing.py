"""The shipped and the stored studies. It reads plain JSON and TOML: the validated types take too long to import."""

import json
import tomllib
from contextlib import suppress
from pathlib import Path

from bench.report.table import Cell, Column, Row, Table
from bench.system.locations import shipped_studies
from bench.system.notation import counted, percent

NAME = Column("Name", numeric=False)


def shipped_table() -> Table:
    rows = [
        {
            NAME: Cell(name),
            Column("Description", numeric=False): Cell(tomllib.loads(file.read_text("utf-8")).get("description", "")),
        }
        for name, file in shipped_studies().items()
    ]
    return Table("Shipped studies", rows)


def stored_table(results: Path) -> Table:
    folders = sorted(manifest.parent for manifest in results.glob("*/study.json"))
    return Table(f"Studies in {results}", [_stored_row(folder) for folder in folders])


def suites_table(results: Path) -> Table:
    rows = []
    for file in sorted(results.glob(".suites/*.json")):
        with suppress(ValueError, LookupError, TypeError):
            suite = json.loads(file.read_bytes())
            state = "not finished: run it again to go on" if suite["unfinished"] else ""
            rows.append({Column("Command", numeric=False): Cell(suite["command"], state)})
    return Table(f"Suites in {results}", rows, "`report --study` with a suite's studies shows its verdict.")


def _stored_row(folder: Path) -> Row:
    name, test, trials = Cell(folder.name), Cell(), Cell()
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        best = summary["ranking"][0]
        name = Cell(folder.name, "generated data" if summary["data"]["generated"] else "")
        trials = Cell(f"{sum(summary['trial_counts'].values()):,}")
        if scored := best["test"]:
            test = Cell(percent(scored["accuracy"]["value"]), f"of {counted(scored['images'], 'image')}")
        outcome = best["architecture"] + " (not shown to beat guessing)" * (
            (scored or {}).get("beats_guessing") is False
        )
    except FileNotFoundError:
        outcome = "not finished: run it again to go on"
    except ValueError, LookupError, TypeError:
        outcome = "summary.json is damaged, or from a newer release"
    return {
        NAME: name,
        Column("Best network", numeric=False): Cell(outcome),
        Column("Test accuracy"): test,
        Column("Trials"): trials,
    }
