"""Hyperparameter search and benchmarking for image classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.system.errors import UserError

if TYPE_CHECKING:
    from bench.predict.model import load_model
    from bench.study.export import export_model
    from bench.study.run import run_study

__all__ = ["UserError", "export_model", "load_model", "run_study"]

# Imported on first use, so that `--help` and the child processes start at once.
_HOMES = {"export_model": "bench.study.export", "load_model": "bench.predict.model", "run_study": "bench.study.run"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
