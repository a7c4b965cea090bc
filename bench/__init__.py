"""Hyperparameter search and benchmarking for image classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.system.errors import UserError

if TYPE_CHECKING:
    from bench.predict.model import load_model
    from bench.study.evaluate import evaluate_models
    from bench.study.export import export_model
    from bench.study.results import load_study
    from bench.study.run import run_study
    from bench.study.suite import run_suite

__all__ = ["UserError", "evaluate_models", "export_model", "load_model", "load_study", "run_study", "run_suite"]

# Imported on first use, so that `--help` and the child processes start at once.
_HOMES = {
    "evaluate_models": "bench.study.evaluate",
    "export_model": "bench.study.export",
    "load_model": "bench.predict.model",
    "load_study": "bench.study.results",
    "run_study": "bench.study.run",
    "run_suite": "bench.study.suite",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
