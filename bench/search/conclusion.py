"""From the search's leaders to a winner that is ranked, trained again, tested and on disk."""

from bench.errors import UserError, too_short
from bench.export.bundle import WEIGHTS_FILE, read_description
from bench.records import Latency, Trial
from bench.search import endgame
from bench.search.finals import Model, admit, hold_finals
from bench.search.jobs import Trained
from bench.search.last_fit import fit_again
from bench.search.manifest import Manifest
from bench.search.operating_point import operating_point
from bench.search.outcome import Contender, Outcome
from bench.search.shipping import convert, ship
from bench.search.testing import score_on_test, test_images
from bench.search.trials import TrialRunner
from bench.search.workbench import Workbench
from bench.seeds import derive_seed
from bench.study_folder import StudyFolder

START_UP_SECONDS = 10


def conclude(runner: TrialRunner, folder: StudyFolder, holds_finals: bool) -> Outcome:
    bench = runner.bench
    bench.watcher.progress("Measuring latency with the workers idle", 0, 0)
    plan, leader, latencies = admit(bench, runner.leaders.ranked(), holds_finals)
    seed = derive_seed(bench.seed, "finals", runner.leaders.ended.total())
    models, finals = hold_finals(bench, plan, latencies, seed) if plan.finalists else ([], None)
    if not models:
        finals = None
        if (earlier := Outcome.read(folder)) and earlier.finals and bench.budget.uses_clock:
            needed = START_UP_SECONDS + endgame.seconds_for_finals(bench, leader)
            raise too_short("to hold the finals again, so the winner stays as it was; new trials are stored", needed)
        if holds_finals:
            bench.note("A longer --time would leave room for finals.")
        models = [model_of_trial(bench, leader, latencies[leader.number], runner.kept.get(leader.number))]
    if holds_finals:
        for model in models:
            _adopt_longer_training(model, folder)
        fit_again(bench, [models[0], *sorted(models[1:], key=lambda model: model.trial.parameter_count)], seed)

    bench.manifest = count_test_use(bench.manifest, folder, settled=None)
    onnx = convert(bench, models[0])
    scored = score_on_test(bench, models)
    if len(scored[0].rows) < len(bench.split.test):
        bench.note(
            f"For want of time the winner was tested on a sample: {len(scored[0].rows):,} of the "
            f"{len(bench.split.test):,} test images."
        )
    point = operating_point(bench, models[0], scored[0])
    ship(bench, folder, models, scored, onnx)
    contenders = [
        Contender(
            trial=model.trial.number,
            latency=model.latency,
            test=scores.stored(bench, model),
            predicted=model.logits.argmax(axis=2).tolist(),
            loss=model.loss,
        )
        for model, scores in zip(models, scored, strict=True)
    ]
    return Outcome(
        contenders=contenders, finals=finals, test=test_images(bench), operating_point=point, notes=bench.notes
    )


def _adopt_longer_training(model: Model, folder: StudyFolder) -> None:
    """A short run that continues a long one must not trade a finalist's weights for less trained ones."""
    home = folder.kept_model(model.trial.number)
    # A head is quickly trained again, on features that are cached.
    if home.exists() and not model.trial.params.uses_frozen_features:
        kept = read_description(home)
        if kept.test and kept.images_seen > model.images_seen:
            model.weights, model.training = (home / WEIGHTS_FILE).read_bytes(), kept.training
            model.trained_on, model.images_seen = kept.test.trained_on, kept.images_seen


def count_test_use(manifest: Manifest, folder: StudyFolder, settled: str | None) -> Manifest:
    """Stored before the look, so that a kill cannot hide one."""
    manifest = manifest.model_copy(update={"test_uses": manifest.test_uses + 1, "settled": settled})
    manifest.write(folder)
    return manifest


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
    return Model.of_one_run(bench, trial, latency, trained, training, bench.validation_rows)
