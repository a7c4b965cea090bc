"""What `benchmark` measured of a study's models, on every device where it ran."""

from bench.config.validation import Frozen
from bench.store.study_folder import StudyFolder, read_stored
from bench.store.summary import Benchmark
from bench.system.atomic import write_atomically


class _Stored(Frozen):
    benchmarks: list[Benchmark]


def read_benchmarks(folder: StudyFolder) -> list[Benchmark]:
    if not folder.benchmarks.exists():
        return []
    return read_stored(folder.benchmarks, _Stored, "delete it and run `benchmark` again").benchmarks


def add_benchmarks(folder: StudyFolder, new: list[Benchmark]) -> None:
    """Each replaces an earlier one of its model and setting. Hold the lock."""
    latest = {(one.device, one.trial, *one.setting): one for one in [*read_benchmarks(folder), *new]}
    stored = _Stored(benchmarks=[latest[key] for key in sorted(latest)])
    write_atomically(folder.benchmarks, stored.model_dump_json(indent=1))
