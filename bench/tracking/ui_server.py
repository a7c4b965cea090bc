"""MLflow's UI on one results folder. It runs in the calling process, so that no server can be left behind."""

import logging
import os
import socket
import sqlite3
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from bench.system.addresses import DATABASE_FILE
from bench.system.errors import UserError
from bench.tracking.settings import apply_settings
from bench.tracking.start_page import start_page

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

HOST = "127.0.0.1"
_START_PATH = "/start"


class UiServer:
    def __init__(self, results: Path, port: int) -> None:
        self._file = (results / DATABASE_FILE).resolve()
        if not self._file.is_file():
            raise UserError(f"There is no {DATABASE_FILE} in {results}: run a study first, or see --results.")
        try:
            self._socket = socket.create_server((HOST, port))
        except (OSError, OverflowError) as error:
            cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "not 0 to 65535"
            raise UserError(f"Port {port} cannot be used ({cause}): choose another with --port.") from error
        self.address = f"http://{HOST}:{self._socket.getsockname()[1]}{_START_PATH}"
        apply_settings()
        logging.disable(logging.WARNING)
        warnings.simplefilter("ignore")

    def study_links(self) -> dict[str, str]:
        """The page of each study's trials, the last one run first."""
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        from bench.tracking import database
        from bench.tracking.saved_view import publish_view

        try:
            database.prepare(self._file)
            client = MlflowClient(database.address_of(self._file))
            parents = _latest_parents(client)
            for parent in parents.values():
                publish_view(client, parent)  # An earlier release may have stored the study.
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            cause = str(error).splitlines()[0].split(". ")[0]
            remedy = "move it away and run each study again, which rebuilds it"
            raise UserError(f"MLflow cannot read {self._file} ({cause}): {remedy}.") from error
        return {name: f"{self.address}#/experiments/{run.info.experiment_id}/runs" for name, run in parents.items()}

    def serve(self) -> None:
        """Until Ctrl-C."""
        import uvicorn
        from mlflow import MlflowClient
        from starlette.responses import HTMLResponse
        from starlette.routing import Route

        from bench.tracking import database
        from bench.tracking.saved_view import view_state

        def start(_request: object) -> HTMLResponse:
            parents = _latest_parents(MlflowClient(database.address_of(self._file))).values()
            return HTMLResponse(start_page({parent.info.experiment_id: view_state(parent) for parent in parents}))

        # What `mlflow server` hands to its workers. The application reads them as it is imported.
        os.environ["_MLFLOW_SERVER_FILE_STORE"] = database.address_of(self._file)
        os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = database.artifacts_of(self._file)
        # Requests keep trying to import the optional login plug-in, and fail when they meet it half imported.
        sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
        from mlflow.server.fastapi_app import app

        app.router.routes.insert(0, Route(_START_PATH, start))
        config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2)
        try:
            uvicorn.Server(config).run([self._socket])
        finally:
            database.close_connections()


def _latest_parents(client: MlflowClient) -> dict[str, Run]:
    """By study, the last one run first. A study that was deleted and made again has several."""
    names = {found.experiment_id: found.name for found in client.search_experiments()}
    parents: dict[str, Run] = {}
    for parent in client.search_runs(list(names), "tags.kind = 'study'", order_by=["end_time DESC"]):
        parents.setdefault(names[parent.info.experiment_id], parent)
    return parents
