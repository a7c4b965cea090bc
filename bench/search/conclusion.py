"""From the search's leaders to models that are ranked, trained again and given their thresholds."""

import math
import time

from bench.schedule.costs import Costs
from bench.search.experiments import curve_reserve
from bench.search.finals import admit, candidates, hold_finals
from bench.search.fitting import Candidate, Fitting
from bench.search.incumbent import Incumbent, WinnerStays, adopt_longer_training, follows_aim
from bench.search.last_fit import fit_again
from bench.search.threshold import set_threshold
from bench.search.trials import TrialRunner
from bench.stats.scores import TestResult
from bench.store.notes import note
from bench.store.outcome import Images
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.store.summary import EQUALLY_TRAINED
from bench.system.seeds import derive_seed

START_UP_SECONDS = 10


def conclude(
    runner: TrialRunner,
    fitting: Fitting,
    costs: Costs,
    folder: StudyFolder,
    holds_finals: bool,
    incumbent: Incumbent | None,
    committee: int,
) -> tuple[list[Candidate], Images | None]:
    """The winner first, and the images of the finals if there was time for any. Raises `WinnerStays`."""
    aim, ranked = fitting.aim, runner.leaders.ranked()
    seed = derive_seed(costs.subsets.seed, "finals", runner.leaders.ended.total())
    defender, known = (incumbent.trial, incumbent.latency) if incumbent else (None, None)
    extractor = defender.params.extractor if defender else None
    if extractor and not costs.features.has(extractor, costs.subsets.search):
        is_probed = extractor.backbone in costs.features.probes
        raise WinnerStays(note("features_lost" if is_probed else "backbone_lost", backbone=extractor.backbone))
    fitting.watcher.progress("Measuring latency with the workers idle", 0, 0)
    plan, entrants, latencies = admit(fitting, costs, ranked, defender, known, holds_finals)
    if (own := defender and latencies.get(defender.number)) and not aim.admits(own.milliseconds, own.megabytes):
        incumbent = None
    # Finals of one would replace a comparison by none, though there are rivals.
    is_lone = costs.budget.uses_clock and len(plan.finalists) < 2 <= len(ranked)
    if incumbent and incumbent.rivals and is_lone and follows_aim(incumbent.description, aim):
        raise _no_finals(costs, candidates(costs, aim, ranked, defender))

    deadline = time.time() + costs.planner.finals_limit(plan, costs.budget.seconds_left)
    models, finals = hold_finals(fitting, plan, entrants, latencies, seed, deadline) if plan.finalists else ([], None)
    if incumbent and defender not in [model.trial for model in models] and (models or incumbent.rivals is not None):
        raise _no_finals(costs, candidates(costs, aim, ranked, defender))
    # The incumbent may have met a later trial of its own architecture.
    firsts = {model.trial.params.architecture: model for model in reversed(models)}
    if not (models := [model for model in models if firsts[model.trial.params.architecture] is model]):
        if holds_finals:
            fitting.watcher.note(note("no_finals"))
        leader = min(entrants, key=lambda trial: trial.loss)
        training = note("own_weights", trial=leader.number, images=leader.train_images)
        models = [fitting.candidate(leader, latencies[leader.number], runner.kept.get(leader.number), training)]
        finals = None

    costs.features.companions = [one for model in models if (one := model.trial.params.frozen_extractor)]
    if holds_finals:
        for model in models:
            adopt_longer_training(model, folder, aim)
        rivals = sorted(models[1:], key=lambda model: model.trial.parameter_count)
        kept = curve_reserve(costs, models, finals)
        fit_again(fitting, costs, [models[0], *rivals], costs.subsets.all_but_test, seed, committee, kept)
    if incumbent and follows_aim(incumbent.description, aim):
        _require_equal_training(models[0], incumbent.description.test)
    for model in models:
        set_threshold(fitting, model)
    return models, finals


def _no_finals(costs: Costs, ordered: list[Trial]) -> WinnerStays:
    if not costs.budget.uses_clock:
        return WinnerStays(note("fold_failed"))
    needed = START_UP_SECONDS + costs.planner.seconds_for_finals(costs.quotes(ordered[:2]))
    return WinnerStays(note("finals_too_long", seconds=math.ceil(needed * 0.3) * 5))


def _require_equal_training(leader: Candidate, stored: TestResult | None) -> None:
    """The finals compared the two on equal data. That says nothing for weights which then got far less of it."""
    if stored and leader.trained_on < EQUALLY_TRAINED * stored.trained_on:
        name = leader.trial.params.architecture
        raise WinnerStays(
            note("leader_undertrained", architecture=name, images=leader.trained_on, of=stored.trained_on)
        )
