"""The entry to a study: checks the request, and starts the child processes before anything else is imported."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from bench.errors import UserError
from bench.options import Options
from bench.records import Trial
from bench.search.workers.local import LocalPool
from bench.search.workers.pool import JobFailed, Pool
from bench.study_file import find_study_file, read_study_file
from bench.study_folder import StudyFolder, locked
from bench.summary import Summary
from bench.tracking.mirror import Mirror
from bench.validation import validated
from bench.watcher import Watcher


def run_study(
    study: str | Path | None = None,
    *,
    on_trial: Callable[[Trial], None] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Summary:
    """Runs or continues a study, and returns its summary.

    The options are the command line's, with underscores: `run_study(data="photos", time="5m")`. `--from` is
    `from_study`. `on_trial` is called with each trial once it is stored. A mistake raises `UserError`.
    """
    from bench.cli.display import run_displayed

    chosen = validated(Options, {"study": study} | options, "run_study")
    return run_displayed(chosen, time.time(), "run-bench", on_trial, quiet)


def run(
    options: Options, started: float, program: str, watcher: Watcher, on_trial: Callable[[Trial], None] | None
) -> tuple[Summary, StudyFolder]:
    """`started` is the Unix time from which `--time` counts."""
    if not (options.study or options.data):
        raise UserError("Name what to run: --study NAME (see `list`), or --data PATH for your own images.")
    if options.only and options.trials:
        raise UserError("--only trains every row of its table: leave out --trials.")
    spec = read_study_file(find_study_file(options.study))
    folder = StudyFolder(options.results.expanduser() / options.study_name(spec))
    # These raise what is wrong with the options, before any process is started.
    _, _, data = options.aim(spec), options.seconds(spec), options.data_spec(spec)
    if data.path and folder.path.parent.resolve().is_relative_to(data.path.expanduser().resolve()):
        raise UserError(f"The results would be written among the images in {data.path}: give --results another folder.")
    with locked(folder), closing(start_pool(options)) as pool, Mirror(folder, options.tracking_uri) as mirror:
        from bench.opening import open_study
        from bench.stages import run_stages

        try:
            study = open_study(options, spec, folder, pool, watcher, started, program)
            return run_stages(study, mirror, on_trial), folder
        except JobFailed as error:
            raise UserError(f"A worker failed ({error}). The trials are stored: the same command goes on.") from error


def start_pool(options: Options) -> Pool:
    if options.ray:
        from bench.search.workers.cluster import RayPool

        return RayPool(options.ray, options.workers, options.device, options.precision)
    return LocalPool(options.workers, options.device, options.precision)
