"""A worker as Ray runs it. The coordinator imports this too, so torch is loaded only in the actor."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import ray

from bench.store.records import Epoch
from bench.system.array_file import ArrayFile
from bench.workers.jobs import Job


class ClusterActor:
    def __init__(self, device: str, precision: str) -> None:
        from bench.workers.preload import Worker

        # Jobs run beside `run`, which passes on their reports. Always on one thread, as torch's settings are by thread.
        self._thread = ThreadPoolExecutor(1)
        self._worker = self._thread.submit(Worker, device, precision, 0).result()

    def run(self, job: Job, arrays: dict[ArrayFile, Any]) -> Iterator[tuple[object]]:
        """Yields epochs, and then the result. Each is wrapped, since Ray would raise a bare exception."""
        opened = dict(zip(arrays, ray.get(list(arrays.values())), strict=True))
        messages: SimpleQueue[object] = SimpleQueue()
        future = self._thread.submit(self._worker.run, job, opened.__getitem__, messages.put)
        future.add_done_callback(messages.put)
        while isinstance(message := messages.get(), Epoch):
            yield (message,)
        yield (future.result(),)
