"""Opens a study: reads its data, checks that stored trials are about the same thing, and readies the workers."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

from bench.config.grid import axes, cells, grid_spaces
from bench.config.options import Options
from bench.config.params import Params
from bench.config.space import Space
from bench.config.spec import DataSpec, Spec
from bench.data.brightness import brightness_range
from bench.data.dataset import Dataset
from bench.data.locate import locate_data
from bench.data.split import Split
from bench.data.split_names import TEST
from bench.data.subsets import Subsets
from bench.report.audit import audit_lines
from bench.report.ranking import rank_stored
from bench.schedule.budget import Budget
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.schedule.prices import TRIALS_FOR_PRICES, Prices
from bench.schedule.sample import search_images
from bench.search.fitting import Fitting
from bench.search.grid import Grid
from bench.search.listed import Row, read_listed
from bench.search.pilot import run_pilot
from bench.search.watcher import Watcher
from bench.store.manifest import Manifest, as_when_stored, read_sides, read_split, write_split
from bench.store.notes import note
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.store.summary import Run
from bench.store.trials import read_trials
from bench.study import inputs
from bench.study.own_code import keep_code, with_code
from bench.system.errors import UserError
from bench.workers.features import Features
from bench.workers.jobs import Hardware
from bench.workers.pool import Dispatcher, Pool

SCREENED_INHERITED = 3


@dataclass
class OpenStudy:
    """What the stages start from. Each takes from it what it uses."""

    options: Options
    spec: Spec
    folder: StudyFolder
    manifest: Manifest
    earlier: Manifest | None
    """As the last run left it."""
    stored: list[Trial]
    spaces: dict[str, Space]
    listed: list[Row] | None
    """Of `--only` or the grid, in place of a search."""
    grid: Grid | None
    inherited: list[Params]
    fitting: Fitting
    costs: Costs
    started: float
    """Unix time."""


def open_study(
    options: Options, spec: Spec, folder: StudyFolder, pool: Pool, watcher: Watcher, started: float, program: str
) -> OpenStudy:
    """Writes nothing unless all is well."""
    families = (options.family,) if options.family else spec.families
    spec, is_grid = with_code(replace(spec, **options.sampling())), options.is_grid(spec)
    if is_grid:
        _require_plain_grid(options)
        families = tuple(one.family for one in grid_spaces([spec.spaces[name] for name in families], spec.repeats))
    elif options.repeats:
        raise UserError("--repeats is the seeds of a grid's cells: add --sampler grid, or leave it out.")
    earlier, stored = _stored(folder)
    if earlier:
        spec = replace(spec, spaces={family: earlier.with_its_defaults(one) for family, one in spec.spaces.items()})
    if options.only:
        spec = replace(spec, spaces={family: replace(one, keeps_shape=False) for family, one in spec.spaces.items()})
    listed = read_listed(options.only, spec.spaces, families[0]) if options.only else None
    inherited, sides, test_uses = _inheritance(options, folder)

    data, before = options.data_spec(spec), time.time()
    downloads = [(download.url, download.checksum) for download in data.download]
    path = locate_data(data.shared_with or spec.file.stem, data.path, downloads, data.generator, watcher.progress)
    # A download happens once and at the network's pace, so the clock stands still for it.
    started += time.time() - before if downloads else 0
    deadline = started + (options.seconds(spec) or math.inf)
    dataset = inputs.read_data(path, data, [spec.spaces[f] for f in families], deadline, watcher.progress)
    dataset = as_when_stored(dataset, earlier, folder, watcher.progress) if earlier else dataset
    generated = bool(data.generator and not data.path)
    is_same_data = earlier and earlier.data.fingerprint == dataset.fingerprint
    try:
        split = read_split(folder) if is_same_data else inputs.draw_split(dataset, data, options.seed, sides)
        # A continued study keeps the pixels that its trials saw.
        dataset.scale_by(earlier.data.audit.brightness if earlier else brightness_range(dataset.levels[split.train]))
    finally:
        for line in ["The images are generated, not photos."] * generated + audit_lines(dataset.audit):
            watcher.say(line)

    spaces = {
        family: space.shaped_like(dataset.native_size) if is_grid else inputs.fitted_space(space, dataset)
        for family, space in spec.spaces.items()
    }
    aim = inputs.resolve_positive(options.aim(spec), options, dataset, split)
    shape = Params.of(spaces[families[0]].snap({})).shape.within(max(dataset.native_size))
    summary = inputs.describe_data(dataset, split, shape, generated, watcher.progress)

    watcher.progress("Starting the workers", 0, 0)
    hardware = pool.open()
    run = inputs.describe_run(options, program, hardware, pool.slots())
    budget = Budget.plan(deadline, options.trials, run.workers, compares=bool(options.from_study))
    images = len(split.train), len(split.validation)
    images = (
        images if listed or is_grid else (min(images[0], POLICY.least_images), min(images[1], POLICY.least_images // 2))
    )
    manifest = inputs.new_manifest(options, spec, aim, summary, spaces, listed, images, run)
    if earlier:
        earlier.require_continued_by(manifest, trains_the_same=all(trial.params in (listed or []) for trial in stored))
        kept = ("id", "search_images", "test_uses", "piloted", "spent")
        manifest = manifest.changed(**{name: getattr(earlier, name) for name in kept})
    fitting, costs = equip(manifest, dataset, split, pool, hardware, budget, watcher)
    costs = replace(costs, spaces=spaces, halves=spec.pruning)
    for trial in [trial for trial in stored if not trial.params.extractor][-TRIALS_FOR_PRICES:]:
        costs.learn(trial)
    new = [family for family in families if all(one.baseline or one.params.family != family for one in stored)]
    rows, grid = [Row(params) for params in listed] if listed else None, None
    if is_grid:
        manifest = _piloted(manifest, fitting, costs, [spaces[one] for one in new if "flips" not in spaces[one].stated])
        grid = _grid([spaces[family] for family in families], manifest, spec.repeats)
        rows = grid.rows
    elif not listed:
        manifest = _piloted(manifest, fitting, costs, [spaces[family] for family in new])
        images = search_images(costs, may_lend=data.validation == DataSpec.model_fields["validation"].default)
        if earlier:
            # Scores stay comparable only on the same validation images.
            grown = max(images[0] * budget.uses_clock, earlier.search_images[0])
            images = grown, earlier.search_images[1]
        manifest = manifest.changed(search_images=images)
        subsets = Subsets(dataset, split, images, aim, options.seed)
        fitting, costs = replace(fitting, subsets=subsets), replace(costs, subsets=subsets)

    if earlier:
        # New aims are stored with the winner that meets them; what trials are drawn from, before they are.
        drawn_from = ("spaces", "stated", "piloted", "search_images")
        earlier.changed(**{name: getattr(manifest, name) for name in drawn_from}).write(folder)
    else:
        shares_test = any(sides.get(digest) == TEST for digest in dataset.digests[split.test].tolist())
        manifest = manifest.changed(test_uses=test_uses if shares_test else 0)
        manifest.write(folder)
        write_split(folder, split, dataset)
    keep_code(spec, folder)
    for family, values in manifest.piloted.items():
        watcher.note(note("piloted", family=family, settings=", ".join(f"{k} = {v}" for k, v in values.items())))
    _announce(watcher, costs.subsets, run, hardware, data.limit)
    return OpenStudy(
        options, spec, folder, manifest, earlier, stored, spaces, rows, grid, inherited, fitting, costs, started
    )


def equip(
    manifest: Manifest, dataset: Dataset, split: Split, pool: Pool, hardware: Hardware, budget: Budget, watcher: Watcher
) -> tuple[Fitting, Costs]:
    subsets = Subsets(dataset, split, manifest.search_images, manifest.aim, manifest.run.seed)
    dispatcher = Dispatcher(pool)
    features = Features(dataset, dispatcher, budget.uses_clock, hardware.precision, watcher.progress)
    spaces = {family: Space(family, domains) for family, domains in manifest.spaces.items()}
    prices = Prices.starting_on(hardware, budget)
    costs = Costs(subsets, manifest.data, features, pool, budget, prices, hardware.name, spaces, manifest.spent)
    return Fitting(subsets, manifest.data, manifest.aim, features, dispatcher, watcher), costs


def _require_plain_grid(options: Options) -> None:
    if options.trials or options.from_study:
        option = "--trials" if options.trials else "--from"
        raise UserError(f"A grid trains exactly its own cells: leave out {option}, or give another --sampler.")


def _grid(spaces: list[Space], manifest: Manifest, repeats: int) -> Grid:
    own = [cell for space in spaces for cell in cells(space, manifest.piloted.get(space.family, {}))]
    return Grid(
        list(dict.fromkeys(own)), repeats, list(dict.fromkeys(name for space in spaces for name in axes(space)))
    )


def _piloted(manifest: Manifest, fitting: Fitting, costs: Costs, spaces: list[Space]) -> Manifest:
    settled = {space.family: run_pilot(fitting, costs, space) for space in spaces}
    return manifest.changed(piloted=manifest.piloted | {family: one for family, one in settled.items() if one})


def _stored(folder: StudyFolder) -> tuple[Manifest | None, list[Trial]]:
    """A study with no trial yet binds the next run to nothing."""
    if folder.manifest.exists():
        manifest, trials = Manifest.read(folder), read_trials(folder)
        return manifest if trials else None, trials
    if folder.path.is_file() or any(folder.path.glob("*")):
        raise UserError(f"{folder.path} holds files that are not a study's: choose another --name or --results.")
    return None, []


def _inheritance(options: Options, folder: StudyFolder) -> tuple[list[Params], dict[str, int], int]:
    """The finalists of `--from`, the side that each of its images was on, and the uses of its test set."""
    if not options.from_study:
        return [], {}, 0
    source = StudyFolder.existing(options.results.expanduser(), options.from_study)
    if source == folder:
        raise UserError(f"--from {source.path.name} names this same study: give the new one a --name.")
    summary = rank_stored(source)[0]
    finalists = summary.finalists or summary.ranking[:SCREENED_INHERITED]
    return [entry.params for entry in finalists], read_sides(source), summary.test_uses


def _announce(watcher: Watcher, subsets: Subsets, run: Run, hardware: Hardware, limit: int | None) -> None:
    split, dataset = subsets.split, subsets.dataset
    sizes: Any = {"train": len(split.train), "validation": len(split.validation), "test": len(split.test)}
    watcher.tell(note("split", **sizes, workers=run.workers, device=f"{run.device}, {run.precision}"))
    if hardware.gpu_fault:
        watcher.note(note("gpu_unused", fault=hardware.gpu_fault))
    if dataset.levels["bits"][split.train].any() and not dataset.brightness:
        watcher.note(note("own_peaks"))
    if len(subsets.all_but_test) == limit:
        watcher.note(note("limited", images=len(subsets.all_but_test)))
    if len(subsets.search) < len(subsets.all_but_test):
        watcher.note(note("sampled", images=len(subsets.search)))
