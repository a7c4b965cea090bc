"""The stages of an open study in their order: search, finals, test, reports, baselines."""

import hashlib
import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from bench.report.files import write_reports
from bench.report.notes import words
from bench.report.ranking import summarise
from bench.schedule.budget import CLOSING_SECONDS
from bench.schedule.costs import Costs
from bench.search.baselines import PENDING, Baselines
from bench.search.conclusion import conclude
from bench.search.coordinator import Search
from bench.search.fitting import Fitting
from bench.search.incumbent import WinnerStays, fetch_features, find_incumbent, follows_aim
from bench.search.leaders import Leaders, busy_latency, is_too_slow
from bench.search.listed import prepare_listed, train_listed, untrained_rows
from bench.search.trials import TrialRunner
from bench.search.watcher import Watcher
from bench.store.manifest import count_test_use
from bench.store.model_folder import read_description
from bench.store.notes import note
from bench.store.outcome import BaselineRecord, Outcome
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.store.summary import Summary
from bench.store.trials import TrialStore
from bench.study.diagnosis import diagnose
from bench.study.inputs import now
from bench.study.predecessor import compare_with_predecessor
from bench.study.setup import OpenStudy
from bench.study.shipping import ship
from bench.system.atomic import write_atomically
from bench.system.errors import UserError, too_short, too_slow
from bench.system.publication import publishing
from bench.tracking.mirror import Mirror

MLFLOW_PATIENCE_SECONDS = 3


def run_stages(study: OpenStudy, mirror: Mirror, on_trial: Callable[[Trial], None] | None) -> Summary:
    fitting, costs, folder, watcher = study.fitting, study.costs, study.folder, study.fitting.watcher

    def announce(trial: Trial) -> None:
        for listener in filter(None, (mirror.trial, watcher.trial_ended, on_trial)):
            listener(trial)

    mirror.begin(study.manifest.id, study.manifest.name, {"fingerprint": fitting.data.fingerprint}, study.stored)
    with closing(TrialStore(folder, list(study.stored))) as store:
        runner = TrialRunner(fitting, costs, store, study.spaces, announce)
        seconds = study.options.seconds(study.spec) or costs.budget.core_seconds / costs.workers
        baselines = Baselines(runner, fitting, costs, folder, study.options.baselines, seconds)
        with publishing(folder.path) as staged:
            stored = _stored_outcome(folder, watcher)
            outcome = _settled(study, runner, stored) or _search_and_ship(study, runner, stored, StudyFolder(staged))
            entries = [] if study.options.only else list(map(baselines.plan, study.spec.baselines))
            summary = _write_results(study, store.trials, outcome, entries, StudyFolder(staged))
        # From here on the winner is published, and MLflow is to have the same one even after Ctrl-C.
        try:
            mirror.finish(summary)
            if any(entry.reason == PENDING for entry in entries):
                entries = [baselines.train(entry) if entry.reason == PENDING else entry for entry in entries]
                with publishing(folder.path) as staged:
                    summary = _write_results(study, store.trials, outcome, entries, StudyFolder(staged))
                mirror.finish(summary)
        finally:
            costs.pool.close()
            waiting = partial(watcher.progress, "Waiting for MLflow (Ctrl-C leaves the rest to the next run)", 0, 0)
            if warning := mirror.close(MLFLOW_PATIENCE_SECONDS, waiting):
                watcher.say(warning)
    return summary


def _write_results(
    study: OpenStudy, trials: list[Trial], outcome: Outcome, baselines: list[BaselineRecord], staged: StudyFolder
) -> Summary:
    study.fitting.watcher.progress("Writing the report", 0, 0)
    trials = sorted(trials, key=lambda trial: trial.number)
    outcome = outcome.changed(baselines=baselines)
    summary = summarise(study.folder, study.manifest, trials, outcome)
    outcome.write(staged)
    study.manifest.write(staged)
    write_reports(staged, summary, trials, (staged if staged.pictures.exists() else study.folder).read_pictures())
    return summary


def _stored_outcome(folder: StudyFolder, watcher: Watcher) -> Outcome | None:
    """None too if it is damaged: finals can be held again, and best/ says who the incumbent is."""
    with suppress(UserError):
        folder.read_pictures()
        return Outcome.read(folder)
    watcher.tell(note("finals_lost"))
    return None


def _basis(leaders: Leaders) -> str:
    """Identifies the trials and the aims that a winner is chosen for."""
    aim = leaders.aim.model_dump(exclude={"tolerance"})
    return hashlib.sha256(repr((leaders.ended.total(), aim)).encode()).hexdigest()[:16]


def _settled(study: OpenStudy, runner: TrialRunner, stored: Outcome | None) -> Outcome | None:
    """The stored outcome, if the study has all its trials and its winner was chosen from them for these aims."""
    earlier, aim, best = study.earlier, study.fitting.aim, study.folder.best
    if study.listed:
        is_full = not untrained_rows(study.listed, study.stored, aim)
    else:
        is_full = sum(trial.counts for trial in study.stored) >= (study.options.trials or math.inf)
    is_current = earlier and earlier.settled == _basis(runner.leaders) and best.exists()
    if not (earlier and stored and is_full and is_current and follows_aim(read_description(best), aim)):
        return None
    study.fitting.watcher.tell(note("all_trials"))
    study.manifest = study.manifest.changed(run=earlier.run, settled=earlier.settled)
    return stored


def _search_and_ship(study: OpenStudy, runner: TrialRunner, stored: Outcome | None, staged: StudyFolder) -> Outcome:
    fitting, costs, folder = study.fitting, study.costs, study.folder
    write_atomically(folder.study_file, study.spec.file.read_bytes())
    incumbent = None if study.options.only else find_incumbent(folder, study.stored, stored, fitting.aim, costs.device)
    _search(study, runner, incumbent.trial if incumbent else None)
    grid = study.grid.record(fitting, runner.store.trials, stored.grid if stored else None) if study.grid else None
    try:
        holds_finals = not study.options.only
        models, finals = conclude(runner, fitting, costs, folder, holds_finals, incumbent, study.spec.committee)
    except WinnerStays as error:
        stays, has_news = note("winner_stays", error.reason), len(runner.store.trials) > len(study.stored)
        if not (
            has_news and stored and study.earlier and incumbent and follows_aim(incumbent.description, fitting.aim)
        ):
            raise UserError(words(stays) + " The new trials are stored." * has_news) from None
        outcome = stored.changed(stayed=stays)
        changes: dict[str, object] = {"settled": study.earlier.settled or ""}
    else:
        changes = {"test_uses": count_test_use(folder), "settled": _basis(runner.leaders)}
        outcome = ship(fitting, costs, study.manifest, models, finals, staged)
        outcome = diagnose(fitting, costs, models, outcome, staged, runner.leaders.ranked())
        outcome = _against_predecessor(study, outcome, staged)
    spent = study.manifest.spent + costs.budget.core_seconds * costs.budget.uses_clock
    run = study.manifest.run.changed(seconds=time.time() - study.started, finished=now())
    study.manifest = study.manifest.changed(run=run, spent=spent, **changes)
    return outcome.changed(grid=grid)


def _against_predecessor(study: OpenStudy, outcome: Outcome, staged: StudyFolder) -> Outcome:
    options, fitting = study.options, study.fitting
    if not options.from_study:
        return outcome
    older = StudyFolder.existing(options.results.expanduser(), options.from_study)
    subsets, tested = fitting.subsets, outcome.contenders[0].test
    deadline = max(time.time(), study.costs.budget.deadline) + study.costs.budget.kept_to_compare
    record = compare_with_predecessor(
        staged, older, subsets.dataset, subsets.split, deadline, tested, fitting.watcher.progress
    )
    notes = outcome.notes if record else [*outcome.notes, note("not_compared", study=older.path.name)]
    return outcome.changed(predecessor=record, notes=notes)


def _search(study: OpenStudy, runner: TrialRunner, incumbent: Trial | None) -> None:
    fitting, costs, options = study.fitting, study.costs, study.options
    target = len(study.listed) if study.listed else options.trials
    fitting.watcher.searching(study.stored, fitting.aim.metric, costs.budget.deadline + CLOSING_SECONDS, target)
    start_up, cheapest = time.time() - study.started, math.inf
    if study.listed:
        prepare_listed(fitting, costs, study.listed)
        if study.grid:
            waiting = [row for _, row in untrained_rows(study.listed, study.stored, fitting.aim)]
            fitting.watcher.say(study.grid.cost_in_words(fitting, costs, waiting))
        train_listed(runner, fitting, costs, study.listed, holds_finals=bool(study.grid))
    else:
        if incumbent and (extractor := incumbent.params.extractor):
            fetch_features(fitting, extractor, costs.budget.deadline)
        spaces = [study.spaces[family] for family in ([options.family] if options.family else study.spec.families)]
        search = Search(runner, fitting, costs, study.spec.sampler, spaces, study.manifest.piloted, study.inherited)
        search.run(incumbent)
        cheapest = search.allowances.cheapest_refused
    if not runner.leaders.best():
        raise _nothing_finished(fitting, costs, runner.store.trials, start_up, cheapest)


def _nothing_finished(
    fitting: Fitting, costs: Costs, trials: list[Trial], start_up: float, cheapest: float
) -> UserError:
    timed = [trial for trial in trials if busy_latency(trial) and not trial.baseline]
    if fitting.aim.max_latency_ms and timed and all(is_too_slow(trial, fitting.aim) for trial in timed):
        return too_slow(fitting.aim.max_latency_ms, min(map(busy_latency, timed)))
    cheapest = min(
        [cheapest, *(costs.trial(t.params) for t in trials if t.state == "cut_off" and not t.params.extractor)]
    )
    if cheapest < math.inf or costs.budget.seconds_left < 1:
        seconds = math.ceil(cheapest) if cheapest < math.inf else 1
        cause = f"start-up took {start_up:.0f} s, and the cheapest trial needs about {seconds} s"
        return too_short(f"to finish one trial: {cause}", start_up + 4 * seconds + CLOSING_SECONDS)
    causes = [trial.error for trial in trials if trial.error and not trial.was_too_slow]
    causes = causes or [words(one) for one in fitting.watcher.notes if one.kind == "backbone_left_out"]
    cause = causes[-1] if causes else "No network in the space meets --max-params, --max-size-mb and --max-latency-ms."
    return UserError(f"No trial finished. {cause} Change the limits or the study file, and run again.")
