"""The stages of an open study in their order: search, finals, reports, baselines."""

import hashlib
import math
import time
from collections.abc import Callable
from contextlib import closing

from bench.atomic import write_atomically
from bench.errors import UserError, too_short, too_slow
from bench.export.bundle import read_description
from bench.opening import OpenStudy
from bench.preparation import now
from bench.publication import publishing
from bench.records import Trial
from bench.report.files import write_reports
from bench.report.ranking import summarise
from bench.search.baselines import PENDING, plan_baseline, train_baseline
from bench.search.budget import CLOSING_SECONDS
from bench.search.conclusion import conclude
from bench.search.coordinator import Search
from bench.search.incumbent import Incumbent, WinnerStays, follows_aim
from bench.search.leaders import busy_latency, is_too_slow
from bench.search.listed import train_listed, untrained_rows
from bench.search.outcome import Outcome
from bench.search.store import TrialStore
from bench.search.trials import TrialRunner
from bench.study_folder import StudyFolder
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
        terms = study.options.baselines, study.options.seconds(study.spec) or bench.budget.core_seconds / bench.workers
        with publishing(folder.path) as staged:
            stored = _stored_outcome(study)
            outcome = _settled(study, runner, stored) or _search_and_conclude(
                study, runner, stored, StudyFolder(staged)
            )
            recipes = [] if study.listed else study.spec.baselines
            baselines = [plan_baseline(runner, folder, recipe, *terms) for recipe in recipes]
            summary = _write_results(
                runner, folder, StudyFolder(staged), outcome.model_copy(update={"baselines": baselines})
            )
        # From here on the winner is published, and MLflow is to have the same one even after Ctrl-C.
        try:
            mirror.finish(summary)
            if any(entry.not_run == PENDING for entry in baselines):
                baselines = [
                    train_baseline(runner, folder, one, *terms) if one.not_run == PENDING else one for one in baselines
                ]
                with publishing(folder.path) as staged:
                    outcome = outcome.model_copy(update={"baselines": baselines})
                    summary = _write_results(runner, folder, StudyFolder(staged), outcome)
                mirror.finish(summary)
        finally:
            bench.dispatcher.pool.close()
            waiting = "Waiting for MLflow (Ctrl-C leaves the rest to the next run)"
            if warning := mirror.close(MLFLOW_PATIENCE_SECONDS, lambda: watcher.progress(waiting, 0, 0)):
                watcher.say(warning)
    return summary


def _write_results(runner: TrialRunner, folder: StudyFolder, staged: StudyFolder, outcome: Outcome) -> Summary:
    bench, trials = runner.bench, sorted(runner.store.trials, key=lambda trial: trial.number)
    bench.watcher.progress("Writing the report", 0, 0)
    summary = summarise(folder, bench.manifest, trials, outcome)
    outcome.write(staged)
    bench.manifest.write(staged)
    write_reports(staged, summary, trials, (staged if staged.pictures.exists() else folder).read_pictures())
    return summary


def _stored_outcome(study: OpenStudy) -> Outcome | None:
    """None too if it is damaged: finals can be held again, and best/ says who the incumbent is."""
    try:
        study.folder.read_pictures()
        return Outcome.read(study.folder)
    except UserError as error:
        study.bench.watcher.say(f"{str(error).rpartition(': restore')[0]}, so the finals are held again.")
        return None


def _basis(runner: TrialRunner) -> str:
    """Identifies the trials and the aims that a winner is chosen for."""
    aim = runner.bench.aim.model_dump(exclude={"tolerance"})
    return hashlib.sha256(repr((runner.leaders.ended.total(), aim)).encode()).hexdigest()[:16]


def _settled(study: OpenStudy, runner: TrialRunner, stored: Outcome | None) -> Outcome | None:
    """The stored outcome, if the study has all its trials and its winner was chosen from them for these aims."""
    earlier, bench = study.earlier, study.bench
    if study.listed:
        is_full = not untrained_rows(study.listed, study.stored, bench.aim)
    else:
        is_full = sum(trial.counts for trial in study.stored) >= (study.options.trials or math.inf)
    if not (earlier and stored and is_full and earlier.settled == _basis(runner) and study.folder.best.exists()):
        return None
    if not follows_aim(read_description(study.folder.best), bench):
        return None
    bench.watcher.say("This study has all its trials, so no more are trained: raise --trials for that.")
    bench.manifest = bench.manifest.model_copy(update={"run": earlier.run, "settled": earlier.settled})
    return stored


def _search_and_conclude(study: OpenStudy, runner: TrialRunner, stored: Outcome | None, staged: StudyFolder) -> Outcome:
    bench, folder = study.bench, study.folder
    write_atomically(folder.study_file, study.spec.file.read_bytes())
    target = len(study.listed) if study.listed else study.options.trials
    bench.watcher.searching(study.stored, bench.aim.metric, study.deadline, target)
    start_up, cheapest, incumbent = time.time() - study.started, math.inf, None
    if study.listed:
        train_listed(runner, study.listed)
    else:
        if incumbent := Incumbent.find(bench, folder, study.stored, stored):
            bench.incumbent = incumbent.trial
            incumbent.fetch_features(bench)
        search = Search(runner, study.spec, [study.spaces[family] for family in study.families], study.inherited)
        search.run()
        cheapest = search.cheapest_refused
    if not runner.leaders.best():
        raise _nothing_finished(runner, start_up, cheapest)

    try:
        outcome, settled = conclude(runner, folder, staged, not study.listed, incumbent), _basis(runner)
    except WinnerStays as reason:
        stays = f"The winner stays as it was, since {reason}."
        has_news = len(runner.store.trials) > len(study.stored)
        if not (has_news and stored and study.earlier and incumbent and follows_aim(incumbent.description, bench)):
            raise UserError(stays + " The new trials are stored." * has_news) from None
        outcome = stored.model_copy(update={"stayed": f"{stays} The last run's trials are screened only."})
        settled = study.earlier.settled or ""
    run = bench.manifest.run.model_copy(update={"seconds": time.time() - study.started, "finished": now()})
    bench.manifest = bench.manifest.model_copy(update={"run": run, "settled": settled})
    return outcome


def _nothing_finished(runner: TrialRunner, start_up: float, cheapest: float) -> UserError:
    bench, trials = runner.bench, runner.store.trials
    timed = [trial for trial in trials if busy_latency(trial) and not trial.baseline]
    if bench.aim.max_latency_ms and timed and all(is_too_slow(trial, bench.aim) for trial in timed):
        return too_slow(bench.aim.max_latency_ms, min(map(busy_latency, timed)))
    for trial in trials:
        if trial.state == "cut_off" and trial.params.family == "cnn":
            cheapest = min(cheapest, bench.training_seconds(trial.params, *bench.manifest.search_images))
    if cheapest < math.inf or bench.budget.seconds_left < 1:
        seconds = math.ceil(cheapest) if cheapest < math.inf else 1
        cause = f"start-up took {start_up:.0f} s, and the cheapest trial needs about {seconds} s"
        return too_short(f"to finish one trial: {cause}", start_up + 4 * seconds + CLOSING_SECONDS)
    causes = [trial.error for trial in trials if trial.error and not trial.was_too_slow] or [
        note for note in bench.notes if "left out" in note
    ]
    cause = causes[-1] if causes else "No network in the space meets --max-params and --max-latency-ms."
    return UserError(f"No trial finished. {cause} Change the limits or the study file, and run again.")
