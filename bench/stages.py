"""The stages of an open study in their order: search, finals, baselines, reports."""

import hashlib
import math
import time
from collections.abc import Callable
from contextlib import closing

from bench.atomic import write_atomically
from bench.errors import UserError, too_short
from bench.opening import OpenStudy
from bench.preparation import now
from bench.records import Trial
from bench.report.files import write_reports
from bench.report.ranking import summarise
from bench.search.baselines import run_baseline
from bench.search.budget import CLOSING_SECONDS
from bench.search.conclusion import conclude
from bench.search.coordinator import Search
from bench.search.listed import train_listed
from bench.search.outcome import Outcome
from bench.search.store import TrialStore
from bench.search.trials import TrialRunner
from bench.summary import Summary
from bench.tracking.mirror import Mirror

MLFLOW_PATIENCE_SECONDS = 3


def run_stages(study: OpenStudy, mirror: Mirror, on_trial: Callable[[Trial], None] | None) -> Summary:
    bench, folder, watcher = study.bench, study.folder, study.bench.watcher

    def announce(trial: Trial) -> None:
        mirror.trial(trial)
        watcher.trial_ended(trial)
        if on_trial:
            on_trial(trial)

    mirror.begin(bench.manifest.id, bench.manifest.name, {"fingerprint": bench.dataset.fingerprint}, study.stored)
    with closing(TrialStore(folder, list(study.stored))) as store:
        runner = TrialRunner(bench, store, {family: space.searched for family, space in study.spaces.items()}, announce)
        outcome = _settled_outcome(study, runner) or _search_and_conclude(study, runner)
        allowance = study.options.seconds(study.spec) or bench.budget.core_seconds / bench.workers
        recipes = [] if study.listed else study.spec.baselines
        baselines = [run_baseline(runner, folder, recipe, study.options.baselines, allowance) for recipe in recipes]
    outcome = outcome.model_copy(update={"baselines": baselines})
    outcome.write(folder)

    watcher.progress("Writing the report", 0, 0)
    trials = sorted(store.trials, key=lambda trial: trial.number)
    summary = summarise(folder, bench.manifest, trials, outcome)
    write_reports(folder, summary, trials)
    mirror.finish(summary)
    bench.dispatcher.pool.close()
    if warning := mirror.close(MLFLOW_PATIENCE_SECONDS):
        watcher.say(warning)
    return summary


def _basis(runner: TrialRunner) -> str:
    """Identifies the trials and the aims that a winner is chosen for."""
    aim = runner.bench.aim.model_dump(exclude={"tolerance"})
    return hashlib.sha256(repr((runner.leaders.ended.total(), aim)).encode()).hexdigest()[:16]


def _settled_outcome(study: OpenStudy, runner: TrialRunner) -> Outcome | None:
    """The stored one, if the study has all its trials and its winner was chosen from them for these aims."""
    if study.listed:
        is_full = sum(trial.state != "cut_off" for trial in study.stored) >= len(study.listed)
    else:
        is_full = sum(trial.counts for trial in study.stored) >= (study.options.trials or math.inf)
    earlier, bench = study.earlier, study.bench
    if not (earlier and is_full and earlier.settled == _basis(runner) and study.folder.best.exists()):
        return None
    bench.watcher.say("This study has all its trials, so no more are trained: raise --trials for that.")
    bench.manifest = bench.manifest.model_copy(update={"run": earlier.run, "settled": earlier.settled})
    bench.manifest.write(study.folder)
    return Outcome.read(study.folder)


def _search_and_conclude(study: OpenStudy, runner: TrialRunner) -> Outcome:
    bench, folder = study.bench, study.folder
    write_atomically(folder.study_file, study.spec.file.read_bytes())
    target = len(study.listed) if study.listed else study.options.trials
    bench.watcher.searching(study.stored, bench.aim.metric, study.deadline, target)
    start_up, cheapest = time.time() - study.started, math.inf
    if study.listed:
        train_listed(runner, study.listed)
    else:
        search = Search(runner, study.spec, [study.spaces[family] for family in study.families], study.inherited)
        search.run()
        cheapest = search.cheapest_refused
    if not runner.leaders.best():
        raise _nothing_finished(runner, start_up, cheapest)

    outcome = conclude(runner, folder, holds_finals=not study.listed)
    outcome.write(folder)
    run = bench.manifest.run.model_copy(update={"seconds": time.time() - study.started, "finished": now()})
    bench.manifest = bench.manifest.model_copy(update={"run": run, "settled": _basis(runner)})
    bench.manifest.write(folder)
    return outcome


def _nothing_finished(runner: TrialRunner, start_up: float, cheapest: float) -> UserError:
    bench, trials = runner.bench, runner.store.trials
    for trial in trials:
        if trial.state == "cut_off" and trial.params.family == "cnn":
            cheapest = min(cheapest, bench.training_seconds(trial.params, *bench.manifest.search_images))
    if cheapest < math.inf or bench.budget.seconds_left < 1:
        seconds = math.ceil(cheapest) if cheapest < math.inf else 1
        cause = f"start-up took {start_up:.0f} s, and the cheapest trial needs about {seconds} s"
        return too_short(f"to finish one trial: {cause}", start_up + 4 * seconds + CLOSING_SECONDS)
    causes = [trial.error for trial in trials if trial.error] or [note for note in bench.notes if "left out" in note]
    cause = causes[-1] if causes else "No network in the space meets --max-params and --max-latency-ms."
    return UserError(f"No trial finished. {cause} Change the limits or the study file, and run again.")
