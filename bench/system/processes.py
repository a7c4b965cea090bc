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
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
MEMORY_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller: cgroups version 2 names none."""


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


def usable_memory() -> int:
    """In bytes: what is free on the machine, or the limit of a container or batch job if that is less."""
    import psutil

    limits = [file.read_text().strip() for file in _memory_limit_files() if file.exists()]
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdecimal())])


def _memory_limit_files() -> Iterator[Path]:
    """A container sees its limit at the root; Slurm and systemd set theirs on a group in between."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controller, name = line.split(":", 2)
        if controller in MEMORY_LIMIT_FILES:
            own = Path(name.lstrip("/"))
            yield from (CGROUP_ROOT / controller / at / MEMORY_LIMIT_FILES[controller] for at in [own, *own.parents])


@contextmanager
def _starting_children() -> Iterator[None]:
    # multiprocessing would run the user's script again in each child, which needs nothing from it.
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    if os.name == "posix":
        # Children inherit the mask, so Ctrl-C cannot reach them while they import. The tracker's start would lift it.
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        if os.name == "posix":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])


def start_fork_server(preload: list[str]) -> None:
    """Returns at once; the server imports `preload` meanwhile."""
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(preload)
    with _starting_children():
        forkserver.ensure_running()


def start_process(target: Callable[..., None], *arguments: object, method: str = "spawn") -> multiprocessing.Process:
    context: Any = multiprocessing.get_context(method)
    process = context.Process(target=target, args=arguments, daemon=True)
    with _starting_children():
        process.start()
    return process


def map_in_processes[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function` of each item in order, on all cores. A single item is not worth a process."""
    count = min(usable_cores(), len(items))
    if count <= 1:
        yield from map(function, items)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), initializer=follow_parent)
    try:
        with _starting_children():
            results = pool.map(function, items)
        yield from results
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
