"""MLflow's UI on one results folder. It runs in the calling process, so that no server can be left behind."""

import logging
import os
import socket
import sqlite3
import sys
import warnings
from pathlib import Path

from bench.system.addresses import DATABASE_FILE
from bench.system.errors import UserError
from bench.tracking import saved_view
from bench.tracking.settings import apply_settings

HOST = "127.0.0.1"
# The UI starts on its pages for language models, and keeps that choice in the browser alone.
_START_PATH = "/start"
_START_PAGE = """<!doctype html><script>
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
location.replace("/" + location.hash);
</script>"""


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

        try:
            database.prepare(self._file)
            client = MlflowClient(database.address_of(self._file))
            names = {found.experiment_id: found.name for found in client.search_experiments()}
            parents = client.search_runs(list(names), "tags.kind = 'study'", order_by=["end_time DESC"])
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            cause = str(error).splitlines()[0].split(". ")[0]
            remedy = "move it away and run each study again, which rebuilds it"
            raise UserError(f"MLflow cannot read {self._file} ({cause}): {remedy}.") from error
        return {
            names[number]: f"{self.address}#/experiments/{number}/runs?viewStateShareKey={saved_view.KEY}"
            for number in (parent.info.experiment_id for parent in parents)
        }

    def serve(self) -> None:
        """Until Ctrl-C."""
        import uvicorn
        from starlette.responses import HTMLResponse
        from starlette.routing import Route

        from bench.tracking import database

        # What `mlflow server` hands to its workers. The application reads them as it is imported.
        os.environ["_MLFLOW_SERVER_FILE_STORE"] = database.address_of(self._file)
        os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = database.artifacts_of(self._file)
        # Requests keep trying to import the optional login plug-in, and fail when they meet it half imported.
        sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
        from mlflow.server.fastapi_app import app

        app.router.routes.insert(0, Route(_START_PATH, lambda _request: HTMLResponse(_START_PAGE)))
        config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2)
        try:
            uvicorn.Server(config).run([self._socket])
        finally:
            database.close_connections()
