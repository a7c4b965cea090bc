"""What a study finds out beyond its ranking, once the winner is tested."""

from bench.schedule.costs import Costs
from bench.search.fitting import Candidate, Fitting
from bench.store.outcome import Outcome
from bench.store.study_folder import StudyFolder


def diagnose(fitting: Fitting, costs: Costs, models: list[Candidate], outcome: Outcome, into: StudyFolder) -> Outcome:
    """The first model is the winner. `into` is published together with the outcome."""
    return outcome
