"""What a grid keeps beside its trials."""

from pathlib import Path

from bench.config.validation import Frozen
from bench.store.outcome import Images
from bench.store.records import Latency
from bench.store.study_folder import RUN_AGAIN, StudyFolder, read_stored
from bench.system.atomic import write_atomically


class GridRecord(Frozen):
    axes: list[str]
    cells: int
    repeats: int
    validation: Images
    latencies: dict[str, Latency]
    """By architecture."""

    @classmethod
    def read(cls, folder: StudyFolder) -> GridRecord | None:
        return read_stored(_file(folder), cls, RUN_AGAIN) if _file(folder).exists() else None

    def write(self, folder: StudyFolder) -> None:
        write_atomically(_file(folder), self.model_dump_json())


def _file(folder: StudyFolder) -> Path:
    return folder.path / "grid.json"
