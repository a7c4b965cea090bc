"""Writes the reports of a study, and the comparison of several."""

from bench.report.csv_tables import write_grid, write_ranking, write_trials
from bench.report.markdown import ranking_markdown
from bench.report.page import study_page
from bench.report.ranking import rank_stored
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.store.summary import Pictures, Summary
from bench.system.atomic import write_atomically
from bench.system.publication import publishing


def write_reports(folder: StudyFolder, summary: Summary, trials: list[Trial], pictures: Pictures) -> None:
    write_trials(folder.path / "trials.csv", summary, trials)
    write_ranking(folder.path / "ranking.csv", summary)
    if summary.grid:
        write_grid(folder.path / "grid.csv", summary, summary.grid)
    write_atomically(folder.path / "ranking.md", ranking_markdown(summary))
    write_atomically(folder.report, study_page(summary, trials, pictures))
    write_atomically(folder.summary, summary.model_dump_json(indent=1) + "\n")


def rewrite_reports(folder: StudyFolder, tolerance: float | None) -> tuple[Summary, list[Trial]]:
    """Ranks a stored study again. Hold its lock."""
    summary, trials = rank_stored(folder, tolerance)
    with publishing(folder.path) as staged:
        write_reports(StudyFolder(staged), summary, trials, folder.read_pictures())
    return summary, trials
