"""Backbone downloads, against a hub on loopback."""

import errno
import os
import re
import threading
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from bench.families.backbones import hub_file
from bench.report.notes import words
from bench.workers.downloads import Unavailable, WeightsDownload
from bench.workers.jobs import HubFile

ELSEWHERE = "rdnet_tiny.nv_in1k"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    state = SimpleNamespace(status=200, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.asked.append(self.path)
            self.send_response(state.status)
            for name, value in {"ETag": "abc", "X-Repo-Commit": "0" * 40, "Content-Length": "7"}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"weights")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        yield state
        server.shutdown()


def download(backbone):
    def submit(job):
        future, found = Future(), hub_file(job.name)
        future.set_result(found and HubFile(*found))
        return future

    return WeightsDownload(backbone, SimpleNamespace(submit=submit)).file.result(60)


def refusal(backbone):
    with pytest.raises(Unavailable) as caught:
        download(backbone)
    return words(caught.value.reason)


def test_weights_come_from_the_repository_that_timm_names(hub):
    assert download(ELSEWHERE).path.read_bytes() == b"weights"
    assert f"/naver-ai/{ELSEWHERE}/resolve/main/model.safetensors" in hub.asked
    hub.status = 500
    assert download(ELSEWHERE).path.read_bytes() == b"weights"


@pytest.mark.parametrize("name", ["resnet19", "resnet18.no_such_tag"])
def test_an_unknown_name_asks_the_hub_nothing(hub, name):
    assert re.search("timm knows no weights", refusal(name))
    assert not hub.asked


@pytest.mark.parametrize(("status", "reason"), [(429, "limits this address"), (401, "HF_TOKEN"), (404, "no such")])
def test_a_refusal_is_named(hub, status, reason):
    hub.status = status
    assert re.search(f"answered {status}.*{reason}", refusal(ELSEWHERE))


def test_a_full_disk_is_named(hub, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("huggingface_hub.file_download.http_get", full)
    assert re.search(r"No space left.*HF_HOME", refusal(ELSEWHERE))
