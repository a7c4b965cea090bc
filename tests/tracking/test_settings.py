import os

from bench.tracking.settings import apply_settings


def test_telemetry_is_off_whatever_was_set_and_a_users_timeout_is_kept(monkeypatch):
    environment = {"MLFLOW_DISABLE_TELEMETRY": "false", "MLFLOW_HTTP_REQUEST_TIMEOUT": "99"}
    monkeypatch.setattr(os, "environ", environment)
    apply_settings()
    assert environment["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert environment["MLFLOW_HTTP_REQUEST_TIMEOUT"] == "99"
