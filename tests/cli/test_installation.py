"""The package as users get it, outside the checkout."""

import os
import subprocess
import sys

import pytest

from tests.studies import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_command_runs_the_demo(tmp_path, source):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
        [package] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    subprocess.run([*pip, "install", "--no-deps", "--target", site, package], check=True)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout

    assert str(site) in run(
        sys.executable, "-c", "import bench.system.locations as l; print(l.shipped_studies()['bits'])"
    )
    assert "generated" in run(site / "bin/run-bench", "--study", "cracks-demo", "--time", "30s")
    assert (tmp_path / "results/cracks-demo/best/model.safetensors").exists()
