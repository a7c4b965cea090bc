"""The writing process's end of the pipe. When the study closes the other end, or is killed, the process ends."""

import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

GRACE_SECONDS = 0.5


class Inbox:
    def __init__(self, pipe: Connection) -> None:
        # Kept as bytes: unpickling imports modules, which must not race with the import of MLflow.
        self._received: SimpleQueue[bytes] = SimpleQueue()
        self._writing = threading.Lock()
        self._closed = False
        threading.Thread(target=self._receive, args=(pipe,), daemon=True).start()

    def is_empty(self) -> bool:
        return self._received.empty()

    def take(self, timeout: float | None = None) -> Any:
        return pickle.loads(self._received.get(timeout=timeout))

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """Gives the block a moment to finish, since ending in mid-write would leave a run marked RUNNING."""
        with self._writing:
            if self._closed:
                os._exit(1)
            yield

    def _receive(self, pipe: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._received.put(pipe.recv_bytes())
        self._closed = True
        self._writing.acquire(timeout=GRACE_SECONDS)
        os._exit(1)
