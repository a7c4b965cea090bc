"""Published backbone weights, fetched from the Hugging Face Hub while the study goes on."""

import logging
import threading
from concurrent.futures import Future
from pathlib import Path

from bench.array_file import ArrayFile

WEIGHTS_FILE = "model.safetensors"
ANSWER_SECONDS = 5


class Unavailable(Exception):
    """The message is a short reason."""


def fetch_checkpoint(backbone: str) -> Future[ArrayFile]:
    future: Future[ArrayFile] = Future()

    def fetch() -> None:
        try:
            future.set_result(ArrayFile(_download(f"timm/{backbone}")))
        except Exception as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            reason = f"the hub answered {status}; is that a full timm name?" if status else "the hub cannot be reached"
            future.set_exception(Unavailable(f"its weights could not be had ({reason})"))

    threading.Thread(target=fetch, daemon=True).start()
    return future


def _download(repository: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if isinstance(cached := hub.try_to_load_from_cache(repository, WEIGHTS_FILE), str):
        return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    # The download itself retries for a long time, so ask once, briefly, whether anyone is there.
    hub.get_hf_file_metadata(hub.hf_hub_url(repository, WEIGHTS_FILE), timeout=ANSWER_SECONDS)
    with disable_progress_bars():
        return Path(hub.hf_hub_download(repository, WEIGHTS_FILE))
