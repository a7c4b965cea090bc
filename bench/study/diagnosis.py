"""What a study finds out beyond its ranking, once the winner is tested."""

from collections.abc import Sequence

from bench.schedule.costs import Costs
from bench.search.experiments import experiment
from bench.search.fitting import Candidate, Fitting
from bench.search.held_out import best_cached, by_finals, by_ridge, by_winner
from bench.store.diagnosis import Diagnosis
from bench.store.outcome import Outcome
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.study.suspects import write_suspects


def diagnose(
    fitting: Fitting,
    costs: Costs,
    models: list[Candidate],
    outcome: Outcome,
    into: StudyFolder,
    screened: Sequence[Trial] = (),
) -> Outcome:
    """The first model is the winner. `into` is published together with the outcome.

    The `screened` trials may have features to check the labels by, where no model has.
    """
    winner, curve = models[0], None
    fitting.watcher.progress("Checking the labels", 0, 0)
    if ridge := best_cached(costs, [*(model.trial for model in models), *screened]):
        scored, curve = by_ridge(fitting, costs, ridge, winner)
        labels = write_suspects(into, costs, scored, "ridge", ridge.extractor)
    elif out_of_fold := by_finals(fitting, models):
        labels = write_suspects(into, costs, out_of_fold, "finals")
    else:
        labels = write_suspects(into, costs, by_winner(fitting, costs, winner), "winner")
    own_curve, neighbours = experiment(fitting, costs, winner, outcome.finals, not (curve and curve.is_winner))
    return outcome.changed(diagnosis=Diagnosis(labels=labels, curve=own_curve or curve, neighbours=neighbours))
