"""The entry to a study: checks the request, and starts the child processes before anything else is imported."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.console import Console

from bench.config.options import Options
from bench.config.study_file import find_study_file, read_study_file
from bench.config.validation import require_known_keys, validated
from bench.report.display import displayed
from bench.report.notes import words
from bench.search.watcher import Watcher
from bench.store.notes import Declined
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder, locked
from bench.store.summary import Summary
from bench.system.errors import UserError
from bench.tracking.mirror import Mirror
from bench.workers.local import LocalPool
from bench.workers.pool import JobFailed, Pool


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
    chosen = validated(Options, {"study": study} | options, "run_study")
    return run_displayed(chosen, time.time(), "run-bench", on_trial, quiet)


def run_displayed(
    options: Options, started: float, program: str, on_trial: Callable[[Trial], None] | None = None, quiet: bool = False
) -> Summary:
    console = Console(highlight=False, force_jupyter=False, quiet=quiet)
    with displayed(console) as watcher:
        summary, folder = run(options, started, program, watcher, on_trial)
    from bench.report.terminal import print_summary

    print_summary(summary, console, folder)
    return summary


def run(
    options: Options, started: float, program: str, watcher: Watcher, on_trial: Callable[[Trial], None] | None
) -> tuple[Summary, StudyFolder]:
    """`started` is the Unix time from which `--time` counts."""
    if not (options.study or options.data):
        raise UserError("Name what to run: --study NAME (see `list`), or --data PATH for your own images.")
    if options.only and options.trials:
        raise UserError("--only trains every row of its table: leave out --trials.")
    spec = read_study_file(find_study_file(options.study))
    require_known_keys(filter(None, [options.family]), spec.spaces, "--family")
    folder = StudyFolder(options.results.expanduser() / options.study_name(spec))
    # These raise what is wrong with the options, before any process is started.
    _, _, data = options.aim(spec), options.seconds(spec), options.data_spec(spec)
    if data.path and folder.path.parent.resolve().is_relative_to(data.path.expanduser().resolve()):
        raise UserError(f"The results would be written among the images in {data.path}: give --results another folder.")
    with locked(folder), closing(start_pool(options)) as pool, Mirror(folder, options.tracking_uri) as mirror:
        from bench.study.setup import open_study
        from bench.study.stages import run_stages

        try:
            study = open_study(options, spec, folder, pool, watcher, started, program)
            return run_stages(study, mirror, on_trial), folder
        except Declined as error:
            raise UserError(words(error.reason)) from error
        except JobFailed as error:
            raise UserError(f"A worker failed ({error}). The trials are stored: the same command goes on.") from error


def start_pool(options: Options) -> Pool:
    if options.ray:
        from bench.workers.cluster import RayPool

        return RayPool(options.ray, options.workers, options.device, options.precision)
    return LocalPool(options.workers, options.device, options.precision)
