"""Hyperparameter search and benchmarking for image classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.errors import UserError

if TYPE_CHECKING:
    from bench.export.model import load_model
    from bench.export.standalone import export_model
    from bench.study import run_study

__all__ = ["UserError", "export_model", "load_model", "run_study"]

# Imported on first use, so that `--help` and the child processes start at once.
_HOMES = {"export_model": "bench.export.standalone", "load_model": "bench.export.model", "run_study": "bench.study"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
