"""Studies that were not run as a suite: what each tried, and scores only where the test images are the same."""

from statistics import fmean

from bench.report.answer import metric_name
from bench.report.matrix import Line, Matrix, Square
from bench.report.standings import LATENCY, TEST, latency_cell, score_cell
from bench.report.suite_answer import listed
from bench.report.table import Cell, Column, Table
from bench.search.nominees import general_name, leaders
from bench.store.summary import Entry, Summary
from bench.system.notation import counted, milliseconds

STUDY = Column("Study", numeric=False)
MOST_ARCHITECTURES = 12
NEVER_TRIED = Square("never tried", tone="gap")


def tried_matrix(summaries: dict[str, Summary]) -> Matrix:
    """The leaders of each study, with their ranks wherever they were tried."""
    tried = [{general_name(entry.params): entry for entry in reversed(one.ranking)} for one in summaries.values()]
    leading = {general_name(entry.params): entry.params for one in summaries.values() for entry in leaders(one)}
    ranks = {name: [own[name].rank for own in tried if name in own] for name in leading}
    # By the best rank, so that no study loses its winner.
    order = sorted(leading, key=lambda name: (min(ranks[name]), -len(ranks[name]), fmean(ranks[name])))
    lines = [
        Line(
            name,
            leading[name],
            [_square(one, own.get(name)) for one, own in zip(summaries.values(), tried, strict=True)],
        )
        for name in order[: max(MOST_ARCHITECTURES, len(summaries))]
    ]
    caption = (
        "Each study's leaders, with their ranks wherever a trial of theirs finished. A rank is among that study's own "
        "rivals, and one that was only screened may have had a single brief trial."
    )
    if len(order) > len(lines):
        caption += f" Left out: {counted(len(order) - len(lines), 'lower-ranked leader')}."
    return Matrix("What was tried where", [Cell(name) for name in summaries], lines, caption)


def unrelated_headline(matrix: Matrix) -> str:
    opening = "These studies were not measured together, so they do not show which architecture to standardise on."
    if not (partial := sum(NEVER_TRIED in line.squares for line in matrix.lines)):
        return f"{opening} Each leading architecture was tried in all of them, but on each study's own terms."
    verb = "was" if partial == 1 else "were"
    return f"{opening} Of their {len(matrix.lines)} leading architectures, {partial} {verb} not tried in every study."


def unrelated_findings(summaries: dict[str, Summary], alike: list[list[str]]) -> list[str]:
    """`alike` are the groups of studies whose winners were scored on the same test images."""
    tried = {name: {general_name(entry.params) for entry in one.ranking} for name, one in summaries.items()}
    untried = [
        f"The winner of {name}, '{general_name(one.best.params)}', was never tried in {listed(others)}."
        for name, one in summaries.items()
        if (others := [other for other in summaries if general_name(one.best.params) not in tried[other]])
    ]
    apart = "Scores on different test sets cannot be compared, so they are not set side by side."
    advice = "For a verdict, run their study files as a suite: --study A B. The init command writes one."
    return [*untried, *[apart] * (list(summaries) not in alike), advice]


def unrelated_tables(summaries: dict[str, Summary], alike: list[list[str]]) -> list[Table]:
    caption = "Choose by the finals of one study: choosing between studies by these scores uses up the test set."
    shared = [
        Table(f"On the same test images: {listed(names)}", [_winner(name, summaries[name]) for name in names], caption)
        for names in alike
    ]
    return [*shared, Table("Studies", [_study_row(name, summary) for name, summary in summaries.items()])]


def _square(summary: Summary, entry: Entry | None) -> Square:
    if not entry:
        return NEVER_TRIED
    latency = milliseconds(entry.latency.milliseconds) if entry.latency else ""
    status = "winner" if entry.rank == 1 else entry.status
    return Square(f"{entry.rank} of {len(summary.ranking)}", status, latency, "best" * (entry.rank == 1))


def _winner(name: str, summary: Summary) -> dict[Column, Cell]:
    best = summary.best
    return {
        STUDY: Cell(name, best.architecture),
        TEST: score_cell(best.test.score if best.test else None),
        LATENCY: latency_cell(best.latency),
    }


def _study_row(name: str, summary: Summary) -> dict[Column, Cell]:
    data, latency = summary.data, summary.best.latency
    images = counted(sum(map(sum, data.counts.values())), "generated image" if data.generated else "image")
    return {
        STUDY: Cell(name, metric_name(summary)),
        Column("Data", numeric=False): Cell(images, f"{len(data.classes)} classes"),
        Column("Device", numeric=False): (
            Cell(latency.device, f"{latency.runtime}, {latency.precision}, {counted(latency.threads, 'thread')}")
            if latency
            else Cell(summary.run.device)
        ),
        Column("Trials"): Cell(f"{sum(summary.trial_counts.values()):,}"),
    }
