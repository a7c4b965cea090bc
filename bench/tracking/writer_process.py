"""The child process behind `Mirror`: it starts cheaply, says nothing, and ends with the study."""

import gc
import logging
import os
import signal
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from bench.tracking.inbox import Inbox
from bench.tracking.settings import apply_settings


def main(messages: Connection, reports: Connection, folder: Path, uri: str) -> None:
    """`reports` gets the cause of each failure, and None when a write succeeds, at first or again."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    inbox = Inbox(messages)
    # Libraries' messages would break into the live display, and may quote a password.
    logging.disable()
    warnings.simplefilter("ignore")
    apply_settings()
    status = 1
    try:
        # Nearly all that the import makes stays, so collecting among them is wasted.
        gc.disable()
        from bench.tracking.delivery import deliver
        from bench.tracking.writer import Writer

        writer = Writer(folder, uri)
        with suppress(Exception):  # The first write meets the same fault, and reports it.
            writer.connect()
        gc.freeze()
        gc.enable()
        deliver(writer, inbox, reports)
        writer.close()
        status = 0
    except Exception as error:
        reports.send(str(error))
    finally:
        os._exit(status)  # Unloading MLflow's modules would only keep the user waiting.
