"""The dataset of a finished study, read again."""

from pathlib import Path

from bench.data.dataset import Dataset
from bench.store.manifest import Manifest, as_when_stored
from bench.store.study_folder import StudyFolder
from bench.system.errors import UserError
from bench.system.progress import Progress


def same_data(manifest: Manifest, folder: StudyFolder, progress: Progress, need: str, instead: str) -> Dataset:
    """`need` and `instead` word the refusal when it has changed."""
    source = Path(manifest.data.source)
    dataset = (
        as_when_stored(manifest.load_data(source, progress), manifest, folder, progress) if source.exists() else None
    )
    if not dataset or dataset.fingerprint != manifest.data.fingerprint:
        raise UserError(
            f"{need}, but the data in {source} has changed or gone since the study: restore it, or {instead}."
        )
    dataset.scale_by(manifest.data.audit.brightness)
    return dataset
