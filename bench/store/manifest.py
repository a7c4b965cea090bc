"""What a stored study is about, and the check that a later run is about the same."""

import zipfile
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from bench.config.space import Domain, Space, Values, ends_or_choices, widens
from bench.config.spec import AimSpec
from bench.config.validation import Frozen
from bench.data.dataset import Dataset, load_dataset
from bench.data.samples import INFERRED, Columns
from bench.data.split import Split
from bench.store.study_folder import NEW_STUDY, StudyFolder, damaged, read_stored
from bench.store.summary import STUDY_FORMAT, DataSummary, Run
from bench.system.atomic import atomic_path, write_atomically
from bench.system.errors import UserError
from bench.system.progress import Progress
from bench.system.shell import shell_words

ONLY_TABLE = "the table of --only"


class Manifest(Frozen):
    format_version: int = STUDY_FORMAT
    id: str
    name: str
    description: str
    data: DataSummary
    test_path: Path | None
    group_by: str | None
    columns: Columns = INFERRED
    settings: dict[str, str | float | None]
    """Those that give a trial's score its meaning, by the names that the user knows."""
    aim: AimSpec
    spaces: dict[str, dict[str, Domain]]
    search_images: tuple[int, int]
    """How many training and validation images a trial uses. A large set is searched on a sample."""
    stated: dict[str, list[str]] = {}
    """By family, the parameters that the user's file set. The others came from the release's defaults."""
    piloted: dict[str, Values] = {}
    """By family, the values that its pilot settled for every trial."""
    spent: float = 0.0
    """The core-seconds of its runs under `--time`."""
    run: Run
    test_uses: int = 0
    settled: str | None = None
    """Identifies the trials and aims that the stored finals and model folders are for; None before the first."""

    @classmethod
    def read(cls, folder: StudyFolder) -> Manifest:
        return read_stored(folder.manifest, cls, NEW_STUDY)

    def write(self, folder: StudyFolder) -> None:
        write_atomically(folder.manifest, self.model_dump_json(indent=2))

    def load_data(self, source: Path, progress: Progress, only: Collection[str] = ()) -> Dataset:
        return load_dataset(
            source, test_path=self.test_path, group_by=self.group_by, columns=self.columns, only=only, progress=progress
        )

    def with_its_defaults(self, space: Space) -> Space:
        """A study keeps the defaults that it began with, whatever a later release ships."""
        if space.family not in self.spaces:
            return space
        own = {*space.stated, *self.stated.get(space.family, [])}
        kept = {name: domain for name, domain in self.spaces[space.family].items() if name not in own}
        domains = kept | {name: one for name, one in space.domains.items() if name in own}
        # Only a study that began with depths to choose from knows of stronger backbones.
        return replace(space, domains=domains, keeps_shape=False, stronger=space.stronger * ("conv_layers" in domains))

    def require_continued_by(self, new: Manifest, trains_the_same: bool) -> None:
        """`trains_the_same` says that each stored trial is a row of the new `--only` table."""
        before, now = (str(one.settings.get(ONLY_TABLE)).partition("(")[0] for one in (self, new))
        # Format version 1 knew the table by a digest of fields that its rows no longer have.
        if self.format_version == 1 and trains_the_same and before == now:
            new = new.changed(settings=new.settings | {ONLY_TABLE: self.settings.get(ONLY_TABLE)})
        if change := self._change_to(new):
            raise UserError(
                f"The study '{self.name}' cannot go on, since {change}. Undo that, or start a new study from "
                f"this one's finalists with: --name NEW --from {shell_words([self.name])}"
            )

    def _change_to(self, new: Manifest) -> str | None:
        if new.data.fingerprint != self.data.fingerprint:
            before, now = (sum(manifest.data.audit.class_counts.values()) for manifest in (self, new))
            detail = f"{before:,} images then, {now:,} now" if before != now else "images, labels, groups or sides"
            reading = ", or release 0.1.0 read it differently" * (not self.data.audit.layout)
            return f"its data has changed ({detail}){reading}"
        for name, value in new.settings.items():
            if value != self.settings.get(name):
                return f"{name} was {_shown(self.settings.get(name))} and is now {_shown(value)}"
        for family, domains in self.spaces.items():
            for name in sorted(domains.keys() | new.spaces.get(family, {}).keys()):
                old, changed = domains.get(name), new.spaces.get(family, {}).get(name)
                if old is None or changed is None or not widens(old, changed):
                    if name == "code":
                        return f"the code of {ends_or_choices(domains['build'])[0]} has changed"
                    values = (_shown(domain and ends_or_choices(domain)) for domain in (old, changed))
                    return f"{family}'s {name} was {' and is now '.join(values)}, and only a range may widen"
        return None


def _shown(value: object) -> str:
    return "not set" if value is None else str(value)


def write_split(folder: StudyFolder, split: Split, dataset: Dataset) -> None:
    with atomic_path(folder.split) as scratch:
        np.savez(scratch, digests=dataset.digests.astype(bytes), **asdict(split))


def read_split(folder: StudyFolder) -> Split:
    return Split(**{name: rows for name, rows in _read_arrays(folder).items() if name != "digests"})


def read_sides(folder: StudyFolder) -> dict[str, int]:
    """The side of each image that this study knew, by its digest. Of two sides the later stands."""
    stored = _read_arrays(folder)
    order = np.argsort(stored["assigned"], kind="stable")
    return dict(zip(stored["digests"][order].astype(str).tolist(), stored["assigned"][order].tolist(), strict=True))


def _read_arrays(folder: StudyFolder) -> dict[str, np.ndarray]:
    try:
        with folder.split.open("rb") as file:
            return dict(np.load(file))
    except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise damaged(folder.split, NEW_STUDY) from error


def count_test_use(folder: StudyFolder) -> int:
    """Stored before the look, so that a kill cannot hide one. Returns the uses so far."""
    stored = Manifest.read(folder)
    stored.changed(test_uses=stored.test_uses + 1).write(folder)
    return stored.test_uses + 1


def as_when_stored(dataset: Dataset, manifest: Manifest, folder: StudyFolder, progress: Progress) -> Dataset:
    """Without the photos that only a later release can read, so that they do not end the study."""
    unreadable = manifest.data.audit.unreadable.count
    if dataset.fingerprint == manifest.data.fingerprint or dataset.audit.unreadable.count >= unreadable:
        return dataset
    earlier = manifest.load_data(dataset.source, progress, only=read_sides(folder))
    return earlier if earlier.audit.unreadable.count == unreadable else dataset
