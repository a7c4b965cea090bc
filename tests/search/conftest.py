import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.studies import ROOT


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Cluster:
    """A head that trains nothing, and nodes of one CPU each, all on loopback."""

    def __init__(self, home):
        self.home, self.address, self.nodes = home, f"127.0.0.1:{(port := free_port())}", []
        options = "--include-dashboard=false", "--disable-usage-stats", f"--temp-dir={home}"
        self.head = self._start("--head", f"--port={port}", "--num-cpus=0", *options)

    def add_node(self):
        self.nodes.append(self._start(f"--address={self.address}", "--num-cpus=1"))

    def kill(self, node):
        with suppress(psutil.NoSuchProcess):
            for process in [*psutil.Process(node.pid).children(recursive=True), node]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        node.wait()

    def _start(self, *options):
        common = "--block", "--node-ip-address=127.0.0.1", "--object-store-memory=200000000"
        ports = "--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"
        command = [sys.executable, "-u", "-m", "ray.scripts.scripts", "start", *common, *ports, *options]
        # An empty cache of its own: a node must get all that it needs from the coordinator.
        empty = tempfile.mkdtemp(dir=self.home)
        environment = os.environ | {
            "PYTHONPATH": str(ROOT),
            "BENCH_CACHE": empty,
            "HF_HOME": empty,
            "HF_HUB_OFFLINE": "1",
        }
        log = Path(empty, "log")
        with log.open("w") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        deadline = time.monotonic() + 90
        while "Ray runtime started" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        return process


@pytest.fixture(scope="package")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Despite its name, this is what keeps Ray from trading 127.0.0.1 for the machine's address.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        pytest.importorskip("ray", reason="Ray is not installed: it comes with the extra [ray]")
        # Short, because Ray's sockets live there and their paths are limited.
        home = tempfile.mkdtemp(prefix="ray")
        cluster = Cluster(home)
        try:
            cluster.add_node()
            cluster.add_node()
            yield cluster
        finally:
            for node in [*cluster.nodes, cluster.head]:
                cluster.kill(node)
            shutil.rmtree(home, ignore_errors=True)


@pytest.fixture(params=["local", pytest.param("ray", marks=pytest.mark.slow)])
def workers(request):
    """The options that put a study on two workers of each kind."""
    return {"workers": 2} | ({"ray": request.getfixturevalue("cluster").address} if request.param == "ray" else {})
