"""The writing process's loop: take messages, write them, and try again when that fails."""

import time
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import Empty

from bench.tracking.backlog import Backlog
from bench.tracking.inbox import Inbox
from bench.tracking.writer import Writer

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0


def deliver(writer: Writer, inbox: Inbox, reports: Connection) -> None:
    backlog = Backlog()
    pause, has_reported = 0.0, False
    while not (backlog.ended and writer.has_written(backlog)):
        if writer.has_written(backlog) or not inbox.is_empty():
            backlog.add(inbox.take())
            continue
        try:
            with inbox.uninterrupted():
                progressed = writer.write_next(backlog)
        except Exception as error:  # Stores fail with the errors of MLflow, SQLAlchemy, requests and the system.
            reports.send(_cause(error))
            pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            _pause(pause, inbox, backlog)
        else:
            if (progressed and pause) or not has_reported:
                reports.send(None)
                pause = 0.0
        has_reported = True


def _pause(seconds: float, inbox: Inbox, backlog: Backlog) -> None:
    """Cut short at the study's end, when the user is waiting."""
    until = time.monotonic() + seconds
    time.sleep(_FIRST_PAUSE)
    with suppress(Empty):
        while not backlog.ended:
            backlog.add(inbox.take(max(0, until - time.monotonic())))


def _cause(error: BaseException) -> str:
    """The innermost error says it best: "Connection refused", "database or disk is full"."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
