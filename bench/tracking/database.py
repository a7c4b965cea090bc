"""MLflow's SQLite database: made whole or not at all, shared between processes, and movable with its folder."""

import glob
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from sqlalchemy import event
from sqlalchemy.engine import URL, Engine, make_url

from bench.system.addresses import ARTIFACTS_FOLDER
from bench.system.atomic import atomic_path

# MLflow stores these as absolute addresses, and has no call that changes them.
_LOCATIONS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}
_engines: set[Engine] = set()


def address_of(file: Path) -> str:
    return URL.create("sqlite", database=str(file)).render_as_string()


def file_of(uri: str) -> Path | None:
    name = make_url(uri).database if uri.startswith("sqlite:///") else None
    return Path(name).resolve() if name else None


def artifacts_of(file: Path) -> str:
    return file.with_name(ARTIFACTS_FOLDER).as_uri()


def prepare(file: Path) -> None:
    """Call only in a process of its own: it tunes every SQLite connection that SQLAlchemy makes."""
    if not event.contains(Engine, "connect", _tune):
        event.listen(Engine, "connect", _tune)
        event.listen(Engine, "engine_connect", lambda connection: _engines.add(connection.engine))
    close_connections()  # They may be to a file that has since been deleted.
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_name(f".{file.name}.lock")):
            if not file.exists():
                _create(file)
    _follow_move(file)


def close_connections() -> None:
    """The last connection to close folds the write-ahead log into the database, which is then one file."""
    for engine in _engines:
        engine.dispose()


def _tune(connection: sqlite3.Connection, _record: Any) -> None:
    # With a write-ahead log this stays consistent through a power cut, and skips the wait for the disk at each commit.
    if connection.execute("PRAGMA journal_mode").fetchone() == ("wal",):
        connection.execute("PRAGMA synchronous = NORMAL")


def _create(file: Path) -> None:
    # SQLite would replay the log of a deleted database into the new one.
    name = glob.escape(file.name)
    for pattern in (f".partial-*-{name}*", f"{name}-wal", f"{name}-shm"):
        for leftover in file.parent.glob(pattern):
            leftover.unlink()
    with atomic_path(file) as scratch:
        with closing(sqlite3.connect(scratch)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")  # Readers and the writer do not block each other.
        try:
            MlflowClient(address_of(scratch)).search_experiments(max_results=1)
        finally:
            close_connections()


def _follow_move(file: Path) -> None:
    here = artifacts_of(file)
    with closing(sqlite3.connect(file, timeout=20)) as connection, connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone():
            return
        stored = connection.execute("SELECT DISTINCT artifact_location FROM experiments").fetchall()
        for (old,) in stored:
            if old != here and old.startswith("file:") and old.endswith(f"/{ARTIFACTS_FOLDER}"):
                for table, column in _LOCATIONS.items():
                    connection.execute(
                        f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1)"
                        f" WHERE instr({column} || '/', :old || '/') = 1",
                        {"here": here, "old": old},
                    )
