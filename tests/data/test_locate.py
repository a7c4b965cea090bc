import gzip
import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from bench.data import generated
from bench.data.dataset import load_dataset
from bench.data.locate import locate_data
from bench.system.errors import UserError

with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
    archive.writestr("a/0.png", "photo")
ZIP, TABLE = buffer.getvalue(), gzip.compress(b"1,2,3,4,5\n" * 100)


@pytest.fixture(autouse=True)
def no_local_data(monkeypatch, empty_cache):
    monkeypatch.delenv("BENCH_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    """Serves `server.replies`: for each path, a status, a body and the length that it claims."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = self.server.replies.pop(self.path)
            self.send_response(status)
            if length is not None:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_order_of_places(server, tmp_path, monkeypatch):
    server.replies["/download/cracks"] = 200, ZIP, len(ZIP)
    downloads, seen = [(f"{server.url}/download/cracks", f"md5:{hashlib.md5(ZIP).hexdigest()}")], []
    path = locate_data("cracks", None, downloads, None, lambda *step: seen.append(step))
    assert (path.name, path.read_bytes(), len(seen)) == ("cracks.zip", ZIP, 1)
    assert locate_data("cracks", None, downloads, None) == path  # The server answers only once.
    (tmp_path / "cracks").mkdir()
    monkeypatch.setenv("BENCH_DATA", str(tmp_path))
    assert locate_data("cracks", None, downloads, None) == tmp_path / "cracks"
    assert locate_data("cracks", path, downloads, None) == path
    with pytest.raises(UserError, match="does not exist"):
        locate_data("cracks", tmp_path / "absent", downloads, None)


def test_several_files_give_their_folder(server):
    server.replies = {f"/{name}.csv.gz": (200, TABLE, len(TABLE)) for name in ("train", "test")}
    folder = locate_data("digits", None, [(server.url + path, None) for path in server.replies], None)
    assert sorted(path.name for path in folder.iterdir()) == ["test.csv.gz", "train.csv.gz"]


@pytest.mark.parametrize(
    ("name", "reply", "message"),
    [
        ("a.zip", (200, ZIP[:50], len(ZIP)), "cut off"),
        ("a.zip", (200, ZIP[:50], None), "not a whole zip"),
        ("a.csv.gz", (200, TABLE[:-9], None), "ended before"),
        ("a.csv", (200, b"\n<!DOCTYPE html><p>Sign in", None), "login"),
        ("a.zip", (403, b"", 0), "403 Forbidden"),
        ("a.zip", (200, ZIP, 10**12), "larger than the limit"),
    ],
)
def test_a_bad_download_is_never_kept(server, empty_cache, name, reply, message):
    server.replies[f"/{name}"] = reply
    with pytest.raises(UserError, match=f"{message}.*--data.*BENCH_DATA"):
        locate_data("study", None, [(f"{server.url}/{name}", None)], None)
    assert not [path for path in empty_cache.rglob("*") if path.is_file()]


def test_a_wrong_checksum(server):
    server.replies["/a.zip"] = 200, ZIP, len(ZIP)
    with pytest.raises(UserError, match="checksum"):
        locate_data("study", None, [(f"{server.url}/a.zip", "sha256:" + "0" * 64)], None)


def test_a_server_that_is_gone_and_a_password_that_stays_secret(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match="cannot be reached") as raised:
        locate_data("study", None, [(server.url.replace("//", "//me:secret@") + "/a.zip?key=secret", None)], None)
    assert "secret" not in str(raised.value)


def test_a_study_without_any_source():
    with pytest.raises(UserError, match="--data"):
        locate_data("default", None, [], None)
    with pytest.raises(UserError, match="no generator called 'wood'"):
        locate_data("demo", None, [], "wood")


def test_generated_concrete_is_seeded(monkeypatch, tmp_path):
    monkeypatch.setattr(generated, "IMAGES_A_CLASS", 10)
    first = load_dataset(locate_data("demo", None, [], "concrete"))
    assert (np.bincount(first.labels).tolist(), first.native_size) == ([10, 10], (64, 64))
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "another"))
    assert load_dataset(locate_data("demo", None, [], "concrete")).fingerprint == first.fingerprint
