"""Compares stored studies: by their suite's table if they have one."""

from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from bench.report.comparison import Comparison
from bench.store.manifest import read_split
from bench.store.study_folder import StudyFolder
from bench.store.suite import SuiteRecord
from bench.store.summary import Summary
from bench.system.atomic import write_atomically
from bench.system.errors import UserError


def compare_stored(folders: list[StudyFolder], console: Console) -> tuple[Comparison, Path]:
    """Writes the page and prints its answer. Only studies that were run as a suite get a verdict."""
    results, summaries = folders[0].path.parent, {folder.path.name: folder.read_summary() for folder in folders}
    record = SuiteRecord.read(results, summaries)
    if record and _is_about(record, summaries):
        comparison = Comparison.of_suite(summaries, record)
    else:
        tests = {one.path.name: test for one in folders if (test := _test_of(one, summaries[one.path.name]))}
        comparison = Comparison.of_unrelated(summaries, tests)
    write_atomically(page := results / "comparison.html", comparison.page())
    comparison.print(console, page)
    return comparison, page


def _is_about(record: SuiteRecord, summaries: dict[str, Summary]) -> bool:
    """A study may have been deleted, and its name given to other data."""
    return bool(record.columns) and all(
        summaries[name].data.fingerprint == column.data.fingerprint
        for column in record.columns
        for name in column.studies
    )


def _test_of(folder: StudyFolder, summary: Summary) -> Hashable:
    """What its winner's test score is a score of. None if that is a sample, or is not known."""
    test, point = summary.best.test, summary.operating_point
    with suppress(UserError):
        if test and not test.sampled_from:
            measure = summary.metric, summary.positive, point and point.min_recall
            return summary.data.fingerprint, read_split(folder).test.tobytes(), measure
    return None
