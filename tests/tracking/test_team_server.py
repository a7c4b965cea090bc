import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from bench.tracking.mirror import Mirror
from tests.tracking.programs import free_port, serving, wait_until
from tests.tracking.samples import STUDY_FILES, summary, trial, write_study_files
from tests.tracking.store import Store


@contextmanager
def slow_storage(uri, seconds):
    """The address of a relay to the server, which holds each upload of weights for so long."""

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            time.sleep(seconds * self.path.endswith("model.safetensors"))
            kind = {"Content-Type": self.headers.get("Content-Type", "")}
            reply = requests.request(self.command, uri + self.path, data=body, headers=kind, timeout=60)
            self.send_response(reply.status_code)
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PUT = do_PATCH = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_everything_arrives_once_at_a_server_that_restarts_and_then_stores_slowly(new_folder, tmp_path, monkeypatch):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    home = tmp_path / "server"
    home.mkdir()
    command = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", 1, "--backend-store-uri", "sqlite:///a.db"]
    options = {"cwd": home, "env": os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}}
    store = Store(uri)
    with Mirror(new_folder, uri) as mirror:
        with serving(port, *command, **options):
            mirror.begin("first", "walls", {}, [trial(number) for number in range(60)])
            wait_until(store.numbers)
        mirror.trial(trial(60, "pruned"))
        mirror.finish(summary("walls"))
        with serving(port, *command, **options):
            assert mirror.close(60) is None
            assert store.numbers() == list(range(61))
            assert not store.runs("status = 'RUNNING'")
            assert {len(store.get_metric_history(run.info.run_id, "epoch/val_f1")) for run in store.children()} == {3}
            assert store.files(store.parent()) == ["best", *STUDY_FILES]
            champion = store.get_model_version_by_alias("walls", "champion")
            assert champion.run_id == store.children()[0].info.run_id
            (weights,) = home.glob("**/models/*/artifacts/artifacts/best/model.safetensors")
            assert weights.read_bytes() == b"weights"

            # Longer than the study's patience, and than any request but an upload may take.
            monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "5")
            write_study_files(new_folder, weights=b"better")
            with slow_storage(uri, seconds=6) as slow, Mirror(new_folder, slow) as later:
                later.begin("first", "walls", {}, [])
                later.finish(summary("walls"))
                assert later.close(3) is None
            assert store.get_model_version_by_alias("walls", "champion").version != champion.version
    assert list(new_folder.path.parent.iterdir()) == [new_folder.path]
