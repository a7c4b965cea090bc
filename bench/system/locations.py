"""Where the shipped studies and the cache are."""

import os
from pathlib import Path

import platformdirs

DEFAULT_RESULTS = Path("results")


def cache_folder() -> Path:
    """Holds downloads, decoded images and features."""
    return Path(os.environ.get("BENCH_CACHE") or platformdirs.user_cache_dir("image-classifier-bench")).resolve()


def shipped_studies() -> dict[str, Path]:
    # The wheel carries the folder inside the package; a checkout has it beside the package.
    package = Path(__file__).parents[1]
    files = [*package.parent.glob("search_spaces/*.toml"), *package.glob("search_spaces/*.toml")]
    return {file.stem: file for file in sorted(files, key=lambda file: file.stem)}
