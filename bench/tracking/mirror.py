"""A study's handle on MLflow. A child process does the writing, so a slow or dead store never holds up training."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Self

import psutil

from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.store.summary import Summary
from bench.system.addresses import DATABASE_FILE, OFF, hide_credentials, without_credentials
from bench.system.processes import start_process
from bench.tracking import writer_process
from bench.tracking.backlog import Begin, End, Message
from bench.tracking.inbox import GRACE_SECONDS

_POLL_SECONDS = 0.05


class Mirror:
    """Only `close` waits, and nothing raises. What does not reach MLflow is sent again by the next `begin`."""

    def __init__(self, folder: StudyFolder, tracking_uri: str | None) -> None:
        self._uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or ""
        self._place = without_credentials(self._uri) or str(folder.path.parent / DATABASE_FILE)
        self._outbox: SimpleQueue[Message | None] = SimpleQueue()
        self._process: multiprocessing.Process | None = None
        self._failure: str | None = None
        self._has_answered = False
        if self._uri != OFF:
            try:
                self._start(folder.path.absolute())
            except OSError as error:
                self._failure = str(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def begin(self, study_id: str, name: str, tags: dict[str, str], trials: list[Trial]) -> None:
        """`trials` are all that are stored: those that MLflow lacks, or holds in part, are logged."""
        self._send(Begin(study_id, name, dict(tags)))
        for trial in trials:
            self._send(trial)

    def trial(self, trial: Trial) -> None:
        self._send(trial)

    def finish(self, summary: Summary) -> None:
        """Log the ranking, the study's files and the winner, which must be on disk."""
        self._send(summary)

    def close(self, patience: float, on_long_wait: Callable[[], None] = lambda: None) -> str | None:
        """Wait for the backlog, or `patience` seconds of a store that fails or never answered. Warns if behind."""
        if process := self._process:
            self._send(End())
            self._wait(process, patience, on_long_wait)
            exit_code = process.exitcode
            self._stop()
            if exit_code == 0:
                self._failure = None
            elif not self._failure:
                self._failure = "no answer" if exit_code is None else f"its writer ended with status {exit_code}"
        if self._failure is None:
            return None
        cause = " ".join(hide_credentials(self._failure, self._uri).split())[:200]
        return f"MLflow at {self._place} is behind ({cause}). Nothing is lost: the same command catches it up."

    def _start(self, folder: Path) -> None:
        inbox, messages = multiprocessing.Pipe(duplex=False)
        outcomes, reports = multiprocessing.Pipe(duplex=False)
        with inbox, reports:
            self._process = start_process(writer_process.main, inbox, reports, folder, self._uri)
        threading.Thread(target=self._forward, args=(messages,), daemon=True).start()
        self._listener = threading.Thread(target=self._listen, args=(outcomes,), daemon=True)
        self._listener.start()

    def _send(self, message: Message) -> None:
        if self._process:
            self._outbox.put(message)

    def _forward(self, messages: Connection) -> None:
        with messages, suppress(OSError):
            while (message := self._outbox.get()) is not None:
                messages.send(message)

    def _listen(self, outcomes: Connection) -> None:
        with outcomes, suppress(EOFError, OSError):
            while True:
                self._failure = outcomes.recv()
                self._has_answered |= self._failure is None

    def _wait(self, process: multiprocessing.Process, patience: float, on_long_wait: Callable[[], None]) -> None:
        # A writer that uses the processor is importing, however busy the machine. One that waits for a store
        # which has answered before is held to its requests' own time limits, and reports when one passes.
        used, last_progress, began = 0.0, time.monotonic(), time.monotonic()
        with suppress(psutil.Error):
            while process.is_alive():
                before, used = used, sum(psutil.Process(process.pid).cpu_times()[:2])
                if self._failure is None and (self._has_answered or used > before):
                    last_progress = time.monotonic()
                elif time.monotonic() - last_progress > patience:
                    return
                if self._has_answered and time.monotonic() - began > patience:
                    on_long_wait()
                process.join(_POLL_SECONDS)
        process.join(_POLL_SECONDS)

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            self._outbox.put(None)
            process.join(2 * GRACE_SECONDS)
            process.kill()
            process.join()
            self._listener.join(GRACE_SECONDS)
