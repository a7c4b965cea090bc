import os
from pathlib import Path

import pytest

import bench.families  # noqa: F401 (registers the parameter types)
from tests.studies import SmallStudy, draw_stripes


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No test touches the user's cache or tracking server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        # Tests run side by side, where threads that spin while they wait are many times slower.
        patch.setenv("OMP_WAIT_POLICY", "passive")
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("BENCH_DATA"):
        pytest.skip("BENCH_DATA does not name a folder of real data")
    return Path(os.environ["BENCH_DATA"]).resolve()


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    return draw_stripes(tmp_path_factory.mktemp("data") / "stripes")


@pytest.fixture
def brief_trials(monkeypatch):
    """For a study of the default space under `--trials`."""
    for module in ("budget", "planner"):
        monkeypatch.setattr(f"bench.schedule.{module}.NOMINAL_TRIAL_SECONDS", 1.5)


@pytest.fixture
def study(tmp_path, stripes):
    return SmallStudy(tmp_path, stripes)
