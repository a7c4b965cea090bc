"""Published backbone weights, fetched from the Hugging Face Hub while the study goes on."""

import errno
import logging
import os
import threading
import warnings
from concurrent.futures import Future
from pathlib import Path

from bench.store.notes import Declined, Note, note
from bench.system.array_file import ArrayFile
from bench.workers.jobs import HubFile, LocateBackbone
from bench.workers.pool import Dispatcher

ANSWER_SECONDS = 5


class Unavailable(Declined):
    """A backbone cannot be used."""


class WeightsDownload:
    """Of one backbone. Only timm knows its repository, and only a worker imports timm."""

    def __init__(self, backbone: str, dispatcher: Dispatcher) -> None:
        self.file: Future[ArrayFile] = Future()
        self.located: Future = self.file
        """Until this is done, the download waits for the dispatcher and not for the network."""
        if cached := _cached(HubFile(f"timm/{backbone}", "model.safetensors")):
            self.file.set_result(ArrayFile(cached))
        else:
            self.located = dispatcher.submit(LocateBackbone(name=backbone))
            self.located.add_done_callback(lambda _: threading.Thread(target=self._fetch, daemon=True).start())

    def _fetch(self) -> None:
        if self.located.exception() or not (where := self.located.result()):
            failure = self.located.exception()
            self.file.set_exception(Unavailable(failed(failure) if failure else note("unknown_backbone")))
            return
        try:
            self.file.set_result(ArrayFile(_cached(where) or _download(where)))
        except Exception as error:  # Those of the hub's client, of its two transports and of the system.
            self.file.set_exception(Unavailable(_reason(error, where)))


def _cached(file: HubFile) -> Path | None:
    import huggingface_hub as hub

    try:
        found = hub.try_to_load_from_cache(file.repository, file.name, revision=file.revision)
    except ValueError:  # No repository can have this name.
        return None
    return Path(found) if isinstance(found, str) else None


def _download(file: HubFile) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "Not enough free disk space")
    # The download itself retries for a long time, so ask once, briefly, whether anyone is there.
    hub.get_hf_file_metadata(hub.hf_hub_url(file.repository, file.name, revision=file.revision), timeout=ANSWER_SECONDS)
    with disable_progress_bars():
        return Path(hub.hf_hub_download(file.repository, file.name, revision=file.revision))


def _reason(error: BaseException, file: HubFile) -> Note:
    from huggingface_hub.constants import HF_HUB_CACHE

    # The client wraps some refusals in an error of its own.
    for cause in filter(None, (error, error.__cause__)):
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return note("hub_refused", status=status, repository=file.repository)
        # The Xet transport gives only the system's words.
        is_full = os.strerror(errno.ENOSPC) in str(cause)
        if is_full or getattr(cause, "errno", None) in (errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR):
            fault = os.strerror(errno.ENOSPC) if is_full else getattr(cause, "strerror", "")
            return note("hub_unwritable", folder=HF_HUB_CACHE, fault=fault)
    return note("hub_unreachable")


def failed(error: BaseException) -> Note:
    return error.reason if isinstance(error, Declined) else note("job_failed", error=str(error).rstrip("."))
