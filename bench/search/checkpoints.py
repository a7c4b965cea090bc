"""Published backbone weights, fetched from the Hugging Face Hub while the study goes on."""

import errno
import logging
import os
import threading
import warnings
from concurrent.futures import Future
from pathlib import Path

from bench.array_file import ArrayFile
from bench.search.jobs import HubFile, LocateBackbone
from bench.search.workers.pool import Dispatcher

ANSWER_SECONDS = 5
_REFUSALS = {
    401: "it needs a login: accept its terms on the hub, and set HF_TOKEN",
    403: "access is refused: accept its terms on the hub, and set HF_TOKEN",
    404: "it has no such safetensors file",
    429: "it limits this address's requests: try later, or set HF_TOKEN",
}


class Unavailable(Exception):
    """The message is a short reason."""


class Download:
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
            reason = self.located.exception() or "timm knows no weights of that name on the hub"
            self.file.set_exception(Unavailable(str(reason)))
            return
        try:
            self.file.set_result(ArrayFile(_cached(where) or _download(where)))
        except Exception as error:  # Those of the hub's client, of its two transports and of the system.
            self.file.set_exception(Unavailable(f"its weights could not be had ({_reason(error, where)})"))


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


def _reason(error: BaseException, file: HubFile) -> str:
    from huggingface_hub.constants import HF_HUB_CACHE

    # The client wraps some refusals in an error of its own.
    for cause in filter(None, (error, error.__cause__)):
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return f"the hub answered {status} for {file.repository}; {_REFUSALS.get(status, 'try later')}"
        # The Xet transport gives only the system's words.
        is_full = os.strerror(errno.ENOSPC) in str(cause)
        if is_full or getattr(cause, "errno", None) in (errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR):
            fault = "the disk is full" if is_full else getattr(cause, "strerror", "")
            return f"cannot write to {HF_HUB_CACHE}: {fault}; free some space, or set HF_HOME to another folder"
    return "the hub cannot be reached"
