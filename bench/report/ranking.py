"""Makes a study's summary from its stored trials and the evidence of its finals."""

from collections import Counter
from dataclasses import replace

import numpy as np

from bench.config.space import ends_or_choices, is_searched
from bench.report.design import Design
from bench.report.effects import parameter_effects
from bench.report.grid import summarise_grid
from bench.report.notes import calls_for_action, is_for_want_of_time, words
from bench.schedule.policy import POLICY
from bench.search.judging import finals_judge, judge_of_test, result_on_test
from bench.search.leaders import Leaders, busy_latency
from bench.stats.scores import Interval
from bench.store.benchmarks import read_benchmarks
from bench.store.diagnosis import Diagnosis
from bench.store.manifest import Manifest
from bench.store.notes import Note
from bench.store.outcome import BaselineRecord, Contender, Outcome, Tested
from bench.store.records import Trial
from bench.store.study_folder import RUN_AGAIN, StudyFolder, damaged, read_stored
from bench.store.summary import Baseline, Entry, FinalsSummary, Summary
from bench.store.trials import read_trials
from bench.system.errors import UserError
from bench.system.notation import counted


def rank_stored(folder: StudyFolder, tolerance: float | None = None) -> tuple[Summary, list[Trial]]:
    manifest, trials = Manifest.read(folder), read_trials(folder)
    if folder.best.exists() and not folder.outcome.exists():
        raise damaged(folder.outcome, RUN_AGAIN)
    return summarise(folder, manifest, trials, Outcome.read(folder), tolerance), trials


def summarise(
    folder: StudyFolder,
    manifest: Manifest,
    trials: list[Trial],
    outcome: Outcome | None,
    tolerance: float | None = None,
) -> Summary:
    tolerance = manifest.aim.tolerance / 100 if tolerance is None else tolerance
    searched = [trial for trial in trials if not trial.baseline]
    ranking = _ranking(manifest, searched, outcome)
    if not ranking:
        raise UserError(f"The study '{manifest.name}' has no finished trial to rank: run it for longer.")
    folds = outcome.finals.folds if outcome and outcome.finals else None
    fastest, doubts = _fastest(ranking, tolerance)
    stayed = [f"{words(outcome.stayed)} The last run's trials are screened only."] if outcome and outcome.stayed else []
    notes = [*stayed, *map(words, outcome.notes), *doubts, *_test_doubts(ranking)] if outcome else []
    remarks = [remark for remark in outcome.notes if isinstance(remark, Note)] if outcome else []
    warnings = [*stayed, *(words(remark) for remark in remarks if calls_for_action(remark))]
    if manifest.settled is None:
        warnings.append("The last run was interrupted before its winner was chosen: the same command ends it.")
    try:
        benchmarks = read_benchmarks(folder)
    except UserError as error:
        benchmarks, warnings = [], [*warnings, str(error)]
    summary = Summary(
        name=manifest.name,
        description=manifest.description,
        data=manifest.data,
        metric=manifest.aim.metric,
        positive=manifest.aim.positive,
        tolerance=tolerance,
        space={
            family: {name: ends_or_choices(domain) for name, domain in domains.items() if is_searched(domain)}
            for family, domains in manifest.spaces.items()
            if any(trial.params.family == family for trial in searched)
        },
        trial_counts=dict(Counter(trial.state for trial in searched)),
        ranking=ranking,
        fastest=fastest,
        finals=FinalsSummary(images=len(folds[0]), folds=max(folds[0]) + 1, repeats=len(folds)) if folds else None,
        operating_point=outcome.operating_point if outcome else None,
        baselines=[_baseline(folder, manifest, trials, outcome, entry) for entry in outcome.baselines]
        if outcome
        else [],
        test_uses=manifest.test_uses,
        notes=[*notes, *(warning for warning in warnings if warning not in notes)],
        warnings=warnings,
        wants_of_time=[*_too_brief(manifest, ranking[0], searched), *map(words, filter(is_for_want_of_time, remarks))],
        diagnosis=outcome.diagnosis if outcome else Diagnosis(),
        grid=summarise_grid(manifest, outcome.grid, searched) if outcome and outcome.grid else None,
        reviewed=outcome.reviewed if outcome else None,
        predecessor=outcome.predecessor if outcome else None,
        run=manifest.run,
        benchmarks=benchmarks,
    )
    return summary.model_copy(update={"effects": parameter_effects(summary, searched)})


def _ranking(manifest: Manifest, trials: list[Trial], outcome: Outcome | None) -> list[Entry]:
    by_number = {trial.number: trial for trial in trials}
    contenders = outcome.contenders if outcome else []
    judged = [(by_number[c.trial], _evidence(manifest, outcome, c, by_number)) for c in contenders if outcome]
    taken = {trial.params.architecture for trial, _ in judged}
    screened = [trial for trial in Leaders(manifest.aim, trials).ranked() if trial.params.architecture not in taken]
    counts = Counter(trial.params.architecture for trial in trials)
    return [
        Entry(
            rank=rank,
            architecture=trial.params.architecture,
            trial=trial.number,
            trials=counts[trial.params.architecture],
            params=trial.params,
            parameter_count=trial.parameter_count,
            search_loss=trial.loss,
            search_score=trial.scores.of(manifest.aim.metric) if trial.scores else 0.0,
            busy_latency_ms=busy_latency(trial) or None,
            status="screened",
        ).changed(**evidence)
        for rank, (trial, evidence) in enumerate([*judged, *((trial, {}) for trial in screened)], start=1)
    ]


def _evidence(manifest: Manifest, outcome: Outcome, contender: Contender, trials: dict[int, Trial]) -> dict:
    """The fields of an entry that come from the finals and the test."""
    winner, count = outcome.contenders[0], len(outcome.contenders)
    fields: dict = {
        "latency": contender.latency,
        "images_seen": contender.images_seen,
        "test": result_on_test(manifest.data, manifest.aim, outcome.test, contender.test),
        "operating_point": outcome.operating_point if contender is winner else contender.operating_point,
        "parameter_count": contender.parameter_count or trials[contender.trial].parameter_count,
    }
    if not outcome.finals:
        return fields
    judge = finals_judge(manifest.data, manifest.aim, outcome.finals)
    fields |= {"status": "finalist", "score": judge.score(np.array(contender.predicted)), "finals_loss": contender.loss}
    if contender.confidences:
        judge = replace(judge, min_recall=manifest.aim.min_recall)
        fields["specificity"] = judge.score(np.array(contender.confidences))
    if contender is not winner:
        answers = {one.trial: np.array(one.confidences or one.predicted) for one in outcome.contenders}
        families = {trials[one.trial].params.family for one in (winner, contender)}
        peers = [answer for trial, answer in answers.items() if trials[trial].params.family in families]
        # The best was chosen on these runs, so every pair counts as a comparison.
        gap = judge.difference(answers[winner.trial], answers[contender.trial], count * (count - 1) // 2, peers)
        fields |= {"behind_best": gap, "separable": gap.low > 0}
        fields["test_behind_best"] = _test_gap(manifest, outcome, contender.test, comparisons=count - 1)
    return fields


def _test_gap(manifest: Manifest, outcome: Outcome, other: Tested, comparisons: int) -> Interval:
    best = outcome.contenders[0].test
    shared, in_best, in_other = np.intersect1d(best.positions, other.positions, return_indices=True)
    pair = np.array(best.predicted)[in_best], np.array(other.predicted)[in_other]
    return judge_of_test(manifest.data, manifest.aim, outcome.test, shared).difference(*pair, comparisons)


def _baseline(
    folder: StudyFolder, manifest: Manifest, trials: list[Trial], outcome: Outcome, record: BaselineRecord
) -> Baseline:
    not_run = words(record.reason) if record.reason else record.not_run
    entry = Baseline.model_validate(record.model_dump(exclude={"reason"}) | {"not_run": not_run})
    trial = next((trial for trial in trials if trial.number == entry.trial), None)
    if entry.not_run or not (trial and trial.scores and trial.timing):
        return entry
    contender = read_stored(folder.baseline(trial.number), Contender, "the study's own command trains it again")
    return entry.changed(
        train_seconds=trial.timing.train_seconds,
        search_score=trial.scores.of(manifest.aim.metric),
        latency=contender.latency,
        operating_point=contender.operating_point,
        test=result_on_test(manifest.data, manifest.aim, outcome.test, contender.test),
        test_behind_best=_test_gap(manifest, outcome, contender.test, len(outcome.baselines)),
    )


def _too_brief(manifest: Manifest, best: Entry, trials: list[Trial]) -> list[str]:
    """A search by rungs that hardly began."""
    design, rounds = Design.of(best.params, trials, manifest.aim.metric), best.params.rounds
    if not (name := design.rounds_set_by_time):
        return []
    domains, sentences = manifest.spaces[best.params.family], []
    if 2 * rounds < min(POLICY.passes, max(map(int, ends_or_choices(domains.get(name, (rounds,)))))):
        sentences.append(f"The winner's trial had only {counted(rounds, 'epoch')}, which favours what learns soonest.")
    if len(design.runs) < sum(map(is_searched, domains.values())):
        sentences.append(
            f"The winner's family had only {counted(len(design.runs), 'trial')}, fewer than its parameters."
        )
    return sentences


def _fastest(ranking: list[Entry], tolerance: float) -> tuple[int | None, list[str]]:
    """The pick, and a sentence if a faster finalist may be as good but the data cannot show it."""
    finalists = [(entry.latency.milliseconds, entry) for entry in ranking if entry.score and entry.latency]
    undecided: list[str] = []
    for _, entry in sorted(finalists, key=lambda pair: pair[0]):
        gap = entry.behind_best
        if gap is None or gap.high <= tolerance:
            return entry.trial, undecided[:1]
        if gap.value <= tolerance or not entry.separable:
            undecided.append(
                f"Rank {entry.rank} is faster, but the data is too scarce to show that it is within the "
                f"tolerance: it may be up to {100 * gap.high:.1f} points behind the best."
            )
    return None, []


def _test_doubts(ranking: list[Entry]) -> list[str]:
    gaps = [entry.test_behind_best for entry in ranking if entry.test_behind_best]
    close = [gap for gap in gaps if gap.low <= 0 <= gap.high]
    if not close or not ranking[0].test:
        return []
    whom = "the other finalists" if len(close) == len(gaps) else f"{len(close)} of the other {len(gaps)} finalists"
    return [f"The test set ({ranking[0].test.images:,} images) is too small to separate the best from {whom}."]
