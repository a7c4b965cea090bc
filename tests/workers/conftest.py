import secrets
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.studies import ROOT


class Cluster:
    """A head that trains nothing, and nodes that do: Ray's real processes, all on loopback."""

    def __init__(self, home):
        from ray.cluster_utils import Cluster as RayCluster

        self.home, self.nodes, self.ray = home, {}, RayCluster()
        self._start(num_cpus=0, include_dashboard=False)
        self.address = self.ray.address
        assert self.address.startswith("127.0.0.1:")

    def add_node(self, cpus=1):
        node = self._start(num_cpus=cpus)
        self.nodes[node.node_id] = node

    def kill_node(self, node_id):
        self.ray.remove_node(self.nodes.pop(node_id), allow_graceful=False)

    def kill_oldest_node(self):
        self.kill_node(next(iter(self.nodes)))

    def restore(self):
        """Two nodes of one CPU each, as every test expects."""
        for node_id in list(self.nodes):
            self.kill_node(node_id)
        self.add_node()
        self.add_node()

    def _start(self, **options):
        # Empty caches of its own: a node must get all that it needs from the coordinator.
        empty = tempfile.mkdtemp(dir=self.home)
        # Without this file the head asks cloud metadata addresses where it runs, even with usage statistics off.
        Path(empty, "ray_bootstrap_config.yaml").write_text("{}")
        homes = dict.fromkeys(("HOME", "BENCH_CACHE", "HF_HOME"), empty)
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (homes | {"PYTHONPATH": ROOT, "HF_HUB_OFFLINE": 1}).items():
                patch.setenv(name, str(value))
            return self.ray.add_node(**options)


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
        patch.setenv("RAY_TMPDIR", home)
        cluster = Cluster(home)
        try:
            cluster.restore()
            yield cluster
        finally:
            cluster.ray.shutdown()
            shutil.rmtree(home, ignore_errors=True)


@pytest.fixture(params=["local", pytest.param("ray", marks=pytest.mark.slow)])
def workers(request):
    """The options that put a study on two workers of each kind."""
    return {"workers": 2} | ({"ray": request.getfixturevalue("cluster").address} if request.param == "ray" else {})
