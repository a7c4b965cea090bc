"""The entry to a study: checks the request, and starts the child processes before anything else is imported."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from bench.config.options import Options
from bench.config.spec import Spec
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

if TYPE_CHECKING:
    from bench.study.results import StudyResult


def run_study(
    study: str | Path | None = None,
    *,
    on_trial: Callable[[Trial], None] | None = None,
    quiet: bool = False,
    **options: Any,
) -> StudyResult:
    """Runs or continues a study, and returns its summary.

    The options are the command line's, with underscores: `run_study(data="photos", time="5m")`. `--from` is
    `from_study`. `data` and `test_data` may be `(images, labels)` in memory. `on_trial` is called with each trial
    once it is stored. A mistake raises `UserError`.
    """
    if isinstance(study, list | tuple):
        raise UserError("run_study runs one study: pass several to run_suite, and images as data=(images, labels).")
    held = {name: options.pop(name) for name in ("data", "test_data") if _is_in_memory(options.get(name))}
    chosen, console = validated(Options, {"study": study} | options, "run_study"), study_console(quiet)
    with ExitStack() as stack:
        if held:
            chosen = chosen.changed(**_stored(held, chosen.results.expanduser(), console, stack))
        summary, folder = run_displayed(chosen, time.time(), "run-bench", console, on_trial)
    from bench.study.results import StudyResult

    return StudyResult.of(summary, folder)


def _is_in_memory(data: object) -> bool:
    return not isinstance(data, str | os.PathLike | None)


def _stored(held: dict[str, object], results: Path, console: Console, stack: ExitStack) -> dict[str, Path]:
    """Like a download, this is outside `--time`."""
    from bench.data.in_memory import InMemory
    from bench.store.arrays import stored_arrays

    checked = {name: InMemory(data, name) for name, data in held.items()}
    with displayed(console) as watcher:
        return {
            name: stack.enter_context(stored_arrays(images, results, watcher.progress))
            for name, images in checked.items()
        }


def study_console(quiet: bool = False) -> Console:
    return Console(highlight=False, force_jupyter=False, quiet=quiet)


def run_displayed(
    options: Options, started: float, program: str, console: Console, on_trial: Callable[[Trial], None] | None = None
) -> tuple[Summary, StudyFolder]:
    with displayed(console) as watcher:
        summary, folder = run(options, started, program, watcher, on_trial)
    from bench.report.terminal import print_summary

    print_summary(summary, console, folder)
    return summary, folder


def run(
    options: Options, started: float, program: str, watcher: Watcher, on_trial: Callable[[Trial], None] | None
) -> tuple[Summary, StudyFolder]:
    """`started` is the Unix time from which `--time` counts."""
    if not (options.study or options.data):
        raise UserError("Name what to run: --study NAME (see `list`), or --data PATH for your own images.")
    if options.only and options.trials:
        raise UserError("--only trains every row of its table: leave out --trials.")
    spec = read_study_file(find_study_file(options.study), options.custom)
    folder = checked_folder(options, spec)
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


def checked_folder(options: Options, spec: Spec) -> StudyFolder:
    """Raises what is wrong with the options, before any process is started."""
    require_known_keys(filter(None, [options.family]), spec.spaces, "--family")
    folder = StudyFolder(options.results.expanduser() / options.study_name(spec))
    _, _, data = options.aim(spec), options.seconds(spec), options.data_spec(spec)
    if data.path and folder.path.parent.resolve().is_relative_to(data.path.expanduser().resolve()):
        raise UserError(f"The results would be written among the images in {data.path}: give --results another folder.")
    return folder


def start_pool(options: Options) -> Pool:
    if options.ray:
        from bench.workers.cluster import RayPool

        return RayPool(options.ray, options.workers, options.device, options.precision)
    return LocalPool(options.workers, options.device, options.precision)
