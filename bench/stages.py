"""The stages of a study in their order: data, search, finals, baselines, reports."""

import hashlib
import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from bench import preparation
from bench.atomic import write_atomically
from bench.data.locate import locate_data
from bench.errors import UserError
from bench.options import Options
from bench.params import Family, Params
from bench.records import Trial
from bench.report.files import write_reports
from bench.report.ranking import rank_stored, summarise
from bench.search.baselines import run_baseline
from bench.search.budget import CLOSING_SECONDS, Budget
from bench.search.conclusion import conclude
from bench.search.coordinator import Search
from bench.search.listed import read_listed, train_listed
from bench.search.manifest import Manifest, read_sides, read_split, write_split
from bench.search.outcome import Outcome
from bench.search.store import TrialStore, read_trials
from bench.search.trials import TrialRunner
from bench.search.workbench import Workbench
from bench.search.workers.pool import Pool
from bench.space import Space
from bench.spec import Spec
from bench.study_folder import StudyFolder
from bench.summary import Summary
from bench.tracking.mirror import Mirror
from bench.watcher import Watcher

MLFLOW_PATIENCE_SECONDS = 3


@dataclass
class Stages:
    options: Options
    spec: Spec
    folder: StudyFolder
    pool: Pool
    mirror: Mirror
    watcher: Watcher
    on_trial: Callable[[Trial], None] | None

    def run(self, started: float, program: str) -> Summary:
        options, folder = self.options, self.folder
        self._started, self._seconds = started, options.seconds(self.spec)
        self._families: tuple[Family, ...] = (options.family,) if options.family else self.spec.families
        stored = self._stored_trials()
        bench = self._prepare(stored, program)
        manifest = bench.manifest
        self.mirror.begin(manifest.id, manifest.name, {"fingerprint": manifest.data.fingerprint}, stored)
        with closing(TrialStore(folder, stored)) as store:
            searched = {family: space.searched for family, space in self._spaces.items()}
            runner = TrialRunner(bench, store, searched, self._announce)
            outcome = Outcome.read(folder) if self._is_settled(runner) else None
            if outcome:
                self.watcher.say("This study has all its trials, so nothing is trained: raise --trials for more.")
            else:
                self._search(runner)
                outcome = conclude(runner, folder, holds_finals=not self._listed)
                outcome.write(folder)
                seconds = time.time() - self._started
                run = manifest.run.model_copy(update={"seconds": seconds, "finished": preparation.now()})
                bench.manifest = bench.manifest.model_copy(update={"run": run, "settled": self._basis(runner)})
                bench.manifest.write(folder)
            allowance = self._seconds or bench.budget.core_seconds / bench.workers
            recipes = [] if self._listed else self.spec.baselines
            baselines = [run_baseline(runner, folder, recipe, options.baselines, allowance) for recipe in recipes]
        outcome = outcome.model_copy(update={"baselines": baselines})
        outcome.write(folder)
        self.watcher.progress("Writing the report", 0, 0)
        summary = summarise(folder, bench.manifest, stored, outcome)
        write_reports(folder, summary, sorted(stored, key=lambda trial: trial.number))
        self.mirror.finish(summary)
        self.pool.close()
        if warning := self.mirror.close(MLFLOW_PATIENCE_SECONDS):
            self.watcher.say(warning)
        return summary

    def _stored_trials(self) -> list[Trial]:
        folder = self.folder
        if folder.manifest.exists():
            Manifest.read(folder)
        elif folder.path.is_file() or any(folder.path.glob("*")):
            raise UserError(f"{folder.path} holds files that are not a study's: choose another --name or --results.")
        return read_trials(folder)

    def _prepare(self, stored: list[Trial], program: str) -> Workbench:
        options, spec, folder, watcher = self.options, self.spec, self.folder, self.watcher
        self._listed = read_listed(options.only, spec.spaces, self._families[0]) if options.only else None
        self._inherited, sides = self._inheritance()
        data = options.data_spec(spec)
        before = time.time()
        downloads = [(download.url, download.checksum) for download in data.download]
        path = locate_data(spec.file.stem, data.path, downloads, data.generator, watcher.progress)
        # A download happens once and at the network's pace, so the clock stands still for it.
        self._started += (time.time() - before) * bool(downloads)
        self._deadline = self._started + (self._seconds or math.inf)
        wanted = [spec.spaces[family] for family in self._families]
        dataset = preparation.read_data(path, data, wanted, self._deadline, watcher.progress)
        generated = bool(data.generator and not data.path)
        for line in ["The images are generated, not photos."] * generated + dataset.audit.lines():
            watcher.say(line)

        self._spaces: dict[Family, Space] = {
            family: space.for_images_of(max(dataset.native_size)) for family, space in spec.spaces.items()
        }
        old = Manifest.read(folder) if stored else None
        is_same_data = old and old.data.fingerprint == dataset.fingerprint
        split = read_split(folder) if is_same_data else preparation.draw_split(dataset, data, options.seed, sides)
        aim = preparation.resolve_positive(options.aim(spec), options, dataset, split)
        size = min(int(self._spaces[self._families[0]].snap({})["image_size"]), max(dataset.native_size))
        summary = preparation.describe_data(dataset, split, size, generated, watcher.progress)

        watcher.progress("Starting the workers", 0, 0)
        run = preparation.describe_run(options, program, self.pool.open(), self.pool.slots())
        budget = Budget.plan(self._deadline, options.trials, run.workers)
        images = len(split.train), len(split.validation)
        if not self._listed:
            images = preparation.search_images(dataset, split, self._spaces["cnn"], budget)
        manifest = preparation.new_manifest(options, spec, aim, summary, self._spaces, self._listed, images, run)
        if old:
            old.require_continued_by(manifest)
            kept = {"id", "search_images", "test_uses", "settled"}
            manifest = manifest.model_copy(update={name: getattr(old, name) for name in kept})
        self._old = old
        if not old:
            manifest.write(folder)
            write_split(folder, split, dataset)
        bench = Workbench(manifest, dataset, split, self.pool, budget, watcher)
        watcher.say(
            f"Split: {len(split.train):,} to train, {len(split.validation):,} to validate, {len(split.test):,} to "
            f"test. Workers: {run.workers} on {run.device}, {run.precision}."
        )
        if data.limit and len(bench.all_rows) == data.limit:
            bench.note(f"--limit kept a stratified sample of {data.limit:,} training and validation images.")
        if len(bench.search_rows) < len(bench.all_rows):
            bench.note(f"The search and the finals used a stratified sample of {len(bench.search_rows):,} images.")
        return bench

    def _inheritance(self) -> tuple[list[Params], dict[str, int] | None]:
        """The finalists of `--from`, and the side that each of its images was on."""
        if not self.options.from_study:
            return [], None
        source = StudyFolder.existing(self.options.results, self.options.from_study)
        if source == self.folder:
            raise UserError(f"--from {source.path.name} names this same study: give the new one a --name.")
        summary, _ = rank_stored(source)
        finalists = [entry for entry in summary.ranking if entry.status == "finalist"] or summary.ranking[:3]
        return [entry.params for entry in finalists], read_sides(source)

    def _announce(self, trial: Trial) -> None:
        self.mirror.trial(trial)
        self.watcher.trial_ended(trial)
        if self.on_trial:
            self.on_trial(trial)

    def _basis(self, runner: TrialRunner) -> str:
        aim = runner.bench.aim.model_dump(exclude={"tolerance"})
        return hashlib.sha256(repr((runner.leaders.ended.total(), aim)).encode()).hexdigest()[:16]

    def _is_settled(self, runner: TrialRunner) -> bool:
        """Whether the study has all its trials, and its stored winner is for those trials and these aims."""
        bench, trials = runner.bench, [trial for trial in runner.store.trials if not trial.baseline]
        if self._listed:
            is_full = sum(trial.state != "cut_off" for trial in trials) >= len(self._listed)
        else:
            is_full = sum(trial.counts for trial in trials) >= (self.options.trials or math.inf)
        if self._old and is_full and self._old.settled == self._basis(runner) and self.folder.best.exists():
            bench.manifest = bench.manifest.model_copy(update={"run": self._old.run})
            return True
        return False

    def _search(self, runner: TrialRunner) -> None:
        bench, options = runner.bench, self.options
        bench.manifest = bench.manifest.model_copy(update={"settled": None})
        bench.manifest.write(self.folder)
        write_atomically(self.folder.study_file, self.spec.file.read_bytes())
        target = len(self._listed) if self._listed else options.trials
        self.watcher.searching(runner.store.trials, bench.aim.metric, self._deadline, target)
        start_up, needed = time.time() - self._started, math.inf
        if self._listed:
            train_listed(runner, self._listed)
        else:
            search = Search(runner, self.spec, [self._spaces[family] for family in self._families], self._inherited)
            search.run()
            needed = search.cheapest_refused
        if runner.leaders.best():
            return
        trials = runner.store.trials
        cut_off = [
            bench.training_seconds(t.params, *bench.manifest.search_images) for t in trials if t.state == "cut_off"
        ]
        needed = min([needed, *cut_off])
        if needed < math.inf or bench.budget.seconds_left < 0.5:
            needed = needed if needed < math.inf else 1.0
            cause = f"start-up took {start_up:.0f} s, and the cheapest trial needs about {math.ceil(needed)} s"
            raise preparation.too_short(cause, start_up + 4 * needed + CLOSING_SECONDS)
        causes = [trial.error for trial in trials if trial.error] or bench.notes
        cause = causes[-1] if causes else "No network in the space meets --max-params and --max-latency-ms."
        raise UserError(f"No trial finished. {cause} Change the limits or the study file, and run again.")
