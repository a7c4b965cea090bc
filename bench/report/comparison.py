"""Architectures across several studies: other datasets, or the same one on other devices."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

from bench.report.answer import best_of_each_family, headline, metric_name
from bench.report.plots import architectures_by_latency, finalists_by_latency
from bench.report.rendering import render
from bench.report.standings import ARCHITECTURE, FINALS, LATENCY, TEST, latency_cell, picks, score_cell, understates
from bench.report.table import Cell, Column, Row, Table
from bench.store.summary import Entry, Summary
from bench.system.notation import counted, percent

STUDY = Column("Study", numeric=False)
MOST_ARCHITECTURES = 20
LEADERS_WITHOUT_FINALS = 3


def comparison_tables(summaries: list[Summary]) -> list[Table]:
    return [Table("Studies", [_study_row(summary) for summary in summaries]), _architectures(summaries)]


def comparison_page(summaries: list[Summary]) -> str:
    charts = [finalists_by_latency(summary) or architectures_by_latency(summary) for summary in summaries]
    return render(
        "comparison.html",
        names=[summary.name for summary in summaries],
        headlines=[headline(summary) for summary in summaries],
        tables=comparison_tables(summaries),
        charts=[
            replace(chart, title=f"{summary.name}: {chart.title.lower()}")
            for summary, chart in zip(summaries, charts, strict=True)
            if chart
        ],
    )


def _study_row(summary: Summary) -> Row:
    data, latency = summary.data, summary.best.latency
    images = counted(sum(map(sum, data.counts.values())), "generated image" if data.generated else "image")
    return {
        STUDY: Cell(summary.name, metric_name(summary)),
        Column("Data", numeric=False): Cell(images, f"{len(data.classes)} classes"),
        Column("Device", numeric=False): (
            Cell(latency.device, f"{latency.runtime}, {latency.precision}, {counted(latency.threads, 'thread')}")
            if latency
            else Cell(summary.run.device)
        ),
        Column("Trials"): Cell(f"{sum(summary.trial_counts.values()):,}"),
    }


def _architectures(summaries: list[Summary]) -> Table:
    """Those that lead in some study, with their results in every study that tried them."""
    results: dict[str, list[tuple[Summary, Entry]]] = defaultdict(list)
    for summary in summaries:
        for entry in summary.ranking:
            results[entry.architecture].append((summary, entry))
    best_rank = {name: min(entry.rank for _, entry in found) for name, found in results.items()}
    leaders = dict.fromkeys(entry.architecture for summary in summaries for entry in _leaders(summary))
    # Cut by the best rank, so that no study loses its winner.
    shown = sorted(leaders, key=best_rank.__getitem__)[: max(MOST_ARCHITECTURES, len(summaries))]
    shown.sort(key=lambda name: (-len(results[name]), fmean(entry.rank for _, entry in results[name])))

    rows = [
        {ARCHITECTURE: Cell("" if repeated else name), **_result_cells(summary, entry)}
        for name in shown
        for repeated, (summary, entry) in enumerate(results[name])
    ]
    caption = (
        "The leaders of each study, wherever they were tried; those that most studies tried come first. "
        "Compare ranks across datasets, and latencies across devices. Only test scores are unbiased."
    )
    if len(leaders) > len(shown):
        caption += f" Left out: {counted(len(leaders) - len(shown), 'lower-ranked leader')}."
    return Table("Architectures", rows, caption)


def _leaders(summary: Summary) -> list[Entry]:
    return [*(summary.finalists or summary.ranking[:LEADERS_WITHOUT_FINALS]), *best_of_each_family(summary).values()]


def _result_cells(summary: Summary, entry: Entry) -> Row:
    return {
        STUDY: Cell(summary.name, ", ".join(picks(summary, entry)) or entry.status),
        Column("Rank"): Cell(f"{entry.rank} of {len(summary.ranking)}"),
        Column("Search", optional=True): Cell(percent(entry.search_score)),
        replace(FINALS, optional=True): score_cell(entry.score),
        TEST: score_cell(entry.test.score if entry.test and not understates(summary, entry) else None),
        LATENCY: latency_cell(entry.latency),
    }
