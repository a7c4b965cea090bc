"""The ranking as tables: finalists, baselines, and the architectures that were only screened, or a grid's cells."""

from bench.report.answer import metric_name
from bench.report.catches import promise, threshold_table
from bench.report.speed import megabytes
from bench.report.table import Cell, Column, Row, Table
from bench.stats.scores import Interval
from bench.store.records import Latency
from bench.store.summary import Baseline, Entry, GridSummary, Summary
from bench.system.notation import abbreviated, counted, difference_range, milliseconds, percent, points, score_range

MOST_CELLS = 64
RANK = Column("#")
ARCHITECTURE = Column("Architecture", numeric=False)
FINALS = Column("Finals")
TEST = Column("Test")
LATENCY = Column("Latency")
PARAMS = Column("Params")
ERRORS, CAUGHT = Column("Errors", optional=True), Column("Caught")
PICKS_IN_WORDS = {
    (): "",
    ("best",): "best",
    ("fastest",): "fastest within the tolerance",
    ("best", "fastest"): "best and fastest",
}


def standings(summary: Summary, most_screened: int) -> list[Table]:
    others = _cells(summary, summary.grid) if summary.grid else _screened(summary, most_screened)
    with_winner, *rest = (table for table in (_finalists(summary), others) if table.rows)
    thresholds = [threshold_table(summary.operating_point)] if summary.operating_point else []
    return [table for table in (with_winner, *thresholds, _baselines(summary), *rest) if table.rows]


def score_cell(score: Interval | None) -> Cell:
    return Cell(percent(score.value), score_range(score)) if score else Cell()


def latency_cell(latency: Latency | None) -> Cell:
    return Cell(milliseconds(latency.milliseconds), megabytes(latency)) if latency else Cell()


def picks(summary: Summary, entry: Entry) -> list[str]:
    is_fastest = entry.trial == summary.fastest_pick and bool(summary.finals)
    return ["best"] * (entry is summary.best) + ["fastest"] * is_fastest


def picks_in_words(summary: Summary, entry: Entry) -> str:
    return PICKS_IN_WORDS[tuple(picks(summary, entry))]


def understates(summary: Summary, entry: Entry) -> bool:
    """Whether its weights are less trained, and clearly further behind on the test set than it was in the finals."""
    test, finals = entry.test_behind_best, entry.behind_best
    return bool(summary.is_less_trained(entry) and test and finals and test.low > finals.value)


def _finalists(summary: Summary) -> Table:
    rows = [
        {
            **_name_cells(summary, entry),
            FINALS: _false_alarm_cell(entry.specificity) if entry.specificity else score_cell(entry.score),
            Column("Behind best", optional=True): _difference_cell(entry.behind_best),
            **_measured_cells(entry),
            **({CAUGHT: Cell(), TEST: Cell("–"), ERRORS: Cell()} if understates(summary, entry) else {}),
        }
        for entry in summary.finalists
    ]
    caption = f"Scores are {metric_name(summary)}, with 95% intervals."
    if summary.operating_point and summary.best.specificity:
        caption = (
            f"Finals is the false alarm rate at a recall of {promise(summary.operating_point)}, so lower is better. "
            f"Test is {metric_name(summary)} at each model's own threshold. Intervals are at 95%."
        )
    if finals := summary.finals:
        caption += (
            f" The order comes from the finals ({counted(finals.images, 'held-out image')}, "
            f"{counted(finals.folds, 'fold')}, {counted(finals.repeats, 'repeat')}), never from the test set."
        )
    if any(map(summary.is_less_trained, summary.finalists)):
        caption += " Less trained weights had fewer images or epochs than the winner's, so compare them by the finals."
    if any(understates(summary, entry) for entry in summary.finalists):
        caption += " A dash replaces a test score that this clearly lowered; ranking.csv has it."
    return Table("Finalists", rows, caption)


def _baselines(summary: Summary) -> Table:
    rows = [
        {
            Column("Recipe", numeric=False): Cell(
                baseline.name + (" (not run)" if baseline.not_run else ""), baseline.params.architecture
            ),
            Column("Behind best", optional=True): _difference_cell(baseline.test_behind_best),
            **_measured_cells(baseline),
        }
        for baseline in summary.baselines
    ]
    return Table("Baselines", rows)


def _screened(summary: Summary, most: int) -> Table:
    screened = [entry for entry in summary.ranking if entry.status == "screened"]
    rows = [
        {
            **_name_cells(summary, entry),
            Column("Trials", optional=True): Cell(f"{entry.trials:,}"),
            Column("Loss"): Cell(f"{entry.search_loss:.4f}"),
            Column("Search"): Cell(percent(entry.search_score)),
            **_measured_cells(entry),
        }
        for entry in screened[:most]
    ]
    caption = f"Validation loss and {metric_name(summary)} of each one's best trial, which is a lucky one."
    caption += " No threshold applies in the search." * bool(summary.operating_point)
    if len(screened) > most:
        caption += f" ranking.csv has {len(screened) - most:,} more."
    return Table("Screened only", rows, caption)


def _cells(summary: Summary, grid: GridSummary) -> Table:
    families = {cell.params.family for cell in grid.cells}
    axes = ["family"] * (len(families) > 1) + grid.axes
    rows = [
        {
            RANK: Cell(str(rank)),
            Column("Cell", numeric=False): Cell(
                ", ".join(f"{name} {value}" for name in axes if (value := cell.params.in_effect.get(name)) is not None)
            ),
            Column("Seeds"): Cell(str(cell.seeds) * any(one.seeds != grid.repeats for one in grid.cells)),
            Column("Mean"): score_cell(cell.score),
            Column("Behind first", optional=True): _difference_cell(cell.behind_leader),
            Column("Loss"): Cell(f"{cell.loss:.4f}"),
            LATENCY: latency_cell(cell.latency),
            Column("Params", optional=True): Cell(abbreviated(cell.parameter_count)),
        }
        for rank, cell in enumerate(grid.cells[:MOST_CELLS], start=1)
    ]
    noise = "the images and the seeds" if grid.repeats > 1 else "the images, but not the seed"
    caption = (
        f"Mean {metric_name(summary)} on {counted(grid.images, 'validation image')} over "
        f"{counted(grid.repeats, 'seed')}, with 95% intervals for {noise}. The finalists are chosen by loss."
    )
    if missing := grid.planned - len(grid.cells):
        caption += f" Without a finished training: {counted(missing, 'cell')}; trials.csv says why."
    if len(grid.cells) > MOST_CELLS:
        caption += f" grid.csv has {len(grid.cells) - MOST_CELLS:,} more."
    return Table("Every cell", rows, caption)


def _name_cells(summary: Summary, entry: Entry) -> Row:
    doubts = ["not separable from #1" * (entry.separable is False), "less trained" * summary.is_less_trained(entry)]
    remarks = filter(None, [picks_in_words(summary, entry), *doubts])
    return {RANK: Cell(str(entry.rank)), ARCHITECTURE: Cell(entry.architecture, ", ".join(remarks))}


def _measured_cells(network: Entry | Baseline) -> Row:
    test, alarms = network.test, network.operating_point.test if network.operating_point else None
    caught = (
        Cell(f"{alarms.caught:,} of {alarms.positives:,}", counted(alarms.false_alarms, "alarm")) if alarms else Cell()
    )
    return {
        CAUGHT: caught,
        TEST: score_cell(test.score if test else None),
        ERRORS: Cell(f"{test.errors:,}", f"of {test.images:,}") if test else Cell(),
        LATENCY: latency_cell(network.latency),
        PARAMS: Cell(abbreviated(network.parameter_count)),
    }


def _false_alarm_cell(specificity: Interval) -> Cell:
    return score_cell(Interval(value=1 - specificity.value, low=1 - specificity.high, high=1 - specificity.low))


def _difference_cell(difference: Interval | None) -> Cell:
    return Cell(points(difference.value), difference_range(difference)) if difference else Cell()
