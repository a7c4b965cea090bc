"""From the search's leaders to a winner that is ranked, trained again, tested and on disk."""

import math

from bench.errors import UserError
from bench.records import Latency, Trial
from bench.search import endgame
from bench.search.finals import Model, admit, finals_answers, hold_finals
from bench.search.incumbent import Incumbent, WinnerStays, adopt_longer_training, follows_aim
from bench.search.jobs import Trained
from bench.search.last_fit import fit_again
from bench.search.manifest import count_test_use
from bench.search.operating_point import set_threshold, tested_point
from bench.search.outcome import Contender, Images, Outcome
from bench.search.shipping import convert, ship
from bench.search.testing import Scored, score_on_test, test_images
from bench.search.trials import TrialRunner
from bench.search.workbench import Workbench
from bench.seeds import derive_seed
from bench.study_folder import StudyFolder
from bench.summary import EQUALLY_TRAINED

START_UP_SECONDS = 10


def conclude(
    runner: TrialRunner, folder: StudyFolder, staged: StudyFolder, holds_finals: bool, incumbent: Incumbent | None
) -> Outcome:
    """Writes the models into `staged`. Raises `WinnerStays` before the test set is used."""
    bench = runner.bench
    seed = derive_seed(bench.seed, "finals", runner.leaders.ended.total())
    models, finals = _rank(runner, holds_finals, incumbent, seed)
    if holds_finals:
        for model in models:
            adopt_longer_training(bench, model, folder)
        rivals = sorted(models[1:], key=lambda model: model.trial.parameter_count)
        fit_again(bench, [models[0], *rivals], bench.all_rows, seed)
    if incumbent and bench.incumbent:
        _require_equal_training(bench, models[0], incumbent)
    for model in models:
        set_threshold(bench, model)

    bench.manifest = bench.manifest.model_copy(update={"test_uses": count_test_use(folder)})
    onnx = convert(bench, models[0])
    scored = score_on_test(bench, models)
    ship(bench, staged, models, scored, onnx)
    contenders = [contender(bench, model, scores) for model, scores in zip(models, scored, strict=True)]
    point = contenders[0].operating_point
    return Outcome(
        contenders=contenders, finals=finals, test=test_images(bench), operating_point=point, notes=bench.notes
    )


def contender(bench: Workbench, model: Model, scored: Scored) -> Contender:
    predicted, confidences = finals_answers(bench, model)
    return Contender(
        trial=model.trial.number,
        latency=model.latency,
        test=scored.stored(bench, model),
        predicted=predicted,
        loss=model.loss,
        confidences=confidences,
        operating_point=tested_point(bench, model, scored),
        parameter_count=bench.parameter_count(model.trial.params),
    )


def _rank(
    runner: TrialRunner, holds_finals: bool, incumbent: Incumbent | None, seed: int
) -> tuple[list[Model], Images | None]:
    """By finals if there is time for them, and else the leading trial alone."""
    bench = runner.bench
    if incumbent and not endgame.can_train(bench, incumbent.trial):
        backbone = incumbent.trial.params.backbone
        if backbone in bench.features.probes:
            raise WinnerStays(
                f"its features of {backbone} did not fit the time; what was computed is kept for the next run"
            )
        raise WinnerStays(f"its backbone {backbone} could not be had; run again with the network, or more --time")
    bench.watcher.progress("Measuring latency with the workers idle", 0, 0)
    plan, leader, latencies = admit(
        bench, runner.leaders.ranked(), holds_finals, incumbent.latency if incumbent else {}
    )
    # It may have missed the latency limit on this device.
    incumbent = incumbent if bench.incumbent else None
    if incumbent and incumbent.rivals and len(plan.finalists) < 2 and follows_aim(incumbent.description, bench):
        _require_lone_candidate(runner)
    models, finals = hold_finals(bench, plan, latencies, seed) if plan.finalists else ([], None)
    has_defended = not incumbent or incumbent.trial.number in [model.trial.number for model in models]
    if not has_defended and (models or (incumbent and incumbent.rivals is not None)):
        raise _no_time_for_finals(runner)
    if models:
        # The incumbent may have met a later trial of its own architecture.
        leaders = {model.trial.params.architecture: model for model in reversed(models)}
        return [model for model in models if leaders[model.trial.params.architecture] is model], finals
    if holds_finals:
        bench.note("A longer --time would leave room for finals.")
    return [model_of_trial(bench, leader, latencies[leader.number], runner.kept.get(leader.number))], None


def _require_lone_candidate(runner: TrialRunner) -> None:
    """Finals of one would replace a comparison by none, though there are rivals."""
    if runner.bench.budget.uses_clock and len(runner.leaders.ranked()) > 1:
        raise _no_time_for_finals(runner)


def _no_time_for_finals(runner: TrialRunner) -> WinnerStays:
    bench = runner.bench
    if not bench.budget.uses_clock:
        return WinnerStays("one of its folds failed in the new finals; run again")
    entrants = endgame.candidates(bench, runner.leaders.ranked())[:2]
    needed = START_UP_SECONDS + sum(endgame.seconds_for_finals(bench, trial) for trial in entrants)
    needed += endgame.closing_seconds(bench, entrants)
    return WinnerStays(
        f"--time is too short to hold the finals again; about --time {math.ceil(needed * 0.3) * 5}s would do"
    )


def _require_equal_training(bench: Workbench, challenger: Model, incumbent: Incumbent) -> None:
    """The finals compared the two on equal data. That says nothing for weights which then got far less of it."""
    stored = incumbent.description
    if stored.test and follows_aim(stored, bench) and challenger.trained_on < EQUALLY_TRAINED * stored.test.trained_on:
        raise WinnerStays(
            f"there was time to train the leader of the new finals, '{challenger.trial.params.architecture}', on only "
            f"{challenger.trained_on:,} images against the winner's {stored.test.trained_on:,}; give it more --time"
        )


def model_of_trial(bench: Workbench, trial: Trial, latency: Latency, trained: Trained | None) -> Model:
    """With the trial's own weights if they are at hand, and else those of the same training done again."""
    images = len(bench.train_rows)
    training = f"Trial {trial.number}'s own weights, trained on {images:,} images."
    if trained is None:
        bench.watcher.progress(f"Training trial {trial.number} again", 0, 0)
        job = bench.train_job(trial.params, bench.train_rows, bench.validation_rows, trial.seed)
        trained = bench.dispatcher.run(job)
        training = f"Trial {trial.number}'s weights were not kept: it was trained again, on {images:,} images."
    if trained.weights is None:
        raise UserError(f"Trial {trial.number} cannot be trained ({trained.outcome.error}): choose another.")
    return Model.of_one_run(bench, trial, latency, trained, training)
