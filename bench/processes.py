"""Child processes that start from any script or notebook, and never outlive their parent."""

import multiprocessing
import os
import signal
import sys
import threading
import types
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def usable_cores() -> int:
    """The cores that this process really has: affinity masks and container quotas count."""
    import joblib

    return joblib.cpu_count()


def follow_parent() -> None:
    """Call first in a child: it leaves Ctrl-C to the parent, and ends when the parent does, even by `kill -9`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    # multiprocessing would run the user's script again in each child, which needs nothing from it.
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def start_process(target: Callable[..., None], *arguments: object, method: str = "spawn") -> multiprocessing.Process:
    context: Any = multiprocessing.get_context(method)
    process = context.Process(target=target, args=arguments, daemon=True)
    with _main_module_hidden():
        process.start()
    return process


def map_in_processes(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function` of each item in order, on all cores. A single item is not worth a process."""
    count = min(usable_cores(), len(items))
    if count <= 1:
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), initializer=follow_parent)
    try:
        with _main_module_hidden():
            results = pool.map(function, items)
        yield from results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
