"""Opens a study: reads its data, checks that stored trials are about the same thing, and readies the workers."""

import math
import time
from dataclasses import dataclass

from bench import preparation
from bench.data.brightness import brightness_range
from bench.data.locate import locate_data
from bench.data.sides import TEST
from bench.errors import UserError
from bench.options import Options
from bench.params import Family, Params
from bench.records import Trial
from bench.report.ranking import rank_stored
from bench.search.budget import Budget
from bench.search.cost import CostModel
from bench.search.listed import read_listed
from bench.search.manifest import Manifest, as_when_stored, read_sides, read_split, write_split
from bench.search.store import read_trials
from bench.search.workbench import Workbench
from bench.search.workers.pool import Pool
from bench.space import Space
from bench.spec import Spec
from bench.study_folder import StudyFolder
from bench.watcher import Watcher

SCREENED_INHERITED = 3


@dataclass(frozen=True)
class OpenStudy:
    options: Options
    spec: Spec
    folder: StudyFolder
    bench: Workbench
    stored: list[Trial]
    earlier: Manifest | None
    """As the last run left it."""
    spaces: dict[Family, Space]
    families: tuple[Family, ...]
    """Those that this run searches."""
    listed: list[Params] | None
    inherited: list[Params]
    started: float
    deadline: float
    """Unix time, as is `started`."""


def open_study(
    options: Options, spec: Spec, folder: StudyFolder, pool: Pool, watcher: Watcher, started: float, program: str
) -> OpenStudy:
    """Writes nothing unless all is well."""
    families = (options.family,) if options.family else spec.families
    earlier, stored = _stored(folder)
    listed = read_listed(options.only, spec.spaces, families[0]) if options.only else None
    inherited, sides, test_uses = _inheritance(options, folder)

    data, before = options.data_spec(spec), time.time()
    downloads = [(download.url, download.checksum) for download in data.download]
    path = locate_data(spec.file.stem, data.path, downloads, data.generator, watcher.progress)
    # A download happens once and at the network's pace, so the clock stands still for it.
    started += time.time() - before if downloads else 0
    deadline = started + (options.seconds(spec) or math.inf)
    dataset = preparation.read_data(path, data, [spec.spaces[f] for f in families], deadline, watcher.progress)
    dataset = as_when_stored(dataset, earlier, folder, watcher.progress) if earlier else dataset
    generated = bool(data.generator and not data.path)
    is_same_data = earlier and earlier.data.fingerprint == dataset.fingerprint
    try:
        split = read_split(folder) if is_same_data else preparation.draw_split(dataset, data, options.seed, sides)
        # A continued study keeps the pixels that its trials saw.
        dataset.scale_by(earlier.data.audit.brightness if earlier else brightness_range(dataset.levels[split.train]))
    finally:
        for line in ["The images are generated, not photos."] * generated + dataset.audit.lines():
            watcher.say(line)

    spaces = {family: space.for_images_of(max(dataset.native_size)) for family, space in spec.spaces.items()}
    aim = preparation.resolve_positive(options.aim(spec), options, dataset, split)
    size = min(int(spaces[families[0]].snap({})["image_size"]), max(dataset.native_size))
    summary = preparation.describe_data(dataset, split, size, generated, watcher.progress)

    watcher.progress("Starting the workers", 0, 0)
    hardware = pool.open()
    run = preparation.describe_run(options, program, hardware, pool.slots())
    budget = Budget.plan(deadline, options.trials, run.workers)
    images = len(split.train), len(split.validation)
    if not listed:
        images = preparation.search_images(dataset, split, spaces["cnn"], budget)
    manifest = preparation.new_manifest(options, spec, aim, summary, spaces, listed, images, run)
    if earlier:
        earlier.require_continued_by(manifest)
        kept = ("id", "search_images", "test_uses")
        manifest = manifest.model_copy(update={name: getattr(earlier, name) for name in kept})
        # New aims are stored with the winner that meets them; wider ranges now, before trials are drawn from them.
        earlier.model_copy(update={"spaces": manifest.spaces}).write(folder)
    else:
        shares_test = any(sides.get(digest) == TEST for digest in dataset.digests[split.test].tolist())
        manifest = manifest.model_copy(update={"test_uses": test_uses if shares_test else 0})
        manifest.write(folder)
        write_split(folder, split, dataset)

    bench = Workbench(manifest, dataset, split, pool, budget, CostModel.starting_on(hardware, budget), watcher)
    _announce(bench, data.limit)
    if hardware.gpu_fault:
        bench.note(f"The GPU was not used, since {hardware.gpu_fault}: a build of torch for that card would use it.")
    return OpenStudy(
        options, spec, folder, bench, stored, earlier, spaces, families, listed, inherited, started, deadline
    )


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
    ranking = summary.ranking
    finalists = [entry for entry in ranking if entry.status == "finalist"] or ranking[:SCREENED_INHERITED]
    return [entry.params for entry in finalists], read_sides(source), summary.test_uses


def _announce(bench: Workbench, limit: int | None) -> None:
    split, run = bench.split, bench.manifest.run
    bench.watcher.say(
        f"Split: {len(split.train):,} to train, {len(split.validation):,} to validate, {len(split.test):,} to "
        f"test. Workers: {run.workers} on {run.device}, {run.precision}."
    )
    if bench.dataset.levels["bits"][split.train].any() and not bench.dataset.brightness:
        bench.note(
            "Release 0.1.0 began this study, and scaled each float or 16-bit image by its own peak. A new study, with "
            "--name and --from, gives them one scale."
        )
    if len(bench.all_rows) == limit:
        bench.note(f"--limit kept a stratified sample of {limit:,} training and validation images.")
    if len(bench.search_rows) < len(bench.all_rows):
        bench.note(f"Architectures are compared on a stratified sample of {len(bench.search_rows):,} images.")
