"""A suite's verdict as tables: the matrix, the means, what the pick costs, and the terms of each dataset."""

from bench.report.matrix import Line, Matrix, Square
from bench.report.standings import ARCHITECTURE, LATENCY, RANK, score_cell
from bench.report.suite_answer import is_separable, measure_of
from bench.report.table import Cell, Column, Row, Table
from bench.report.verdict import Result, Standing, Verdict
from bench.stats.scores import Interval
from bench.store.suite import TableColumn
from bench.system.notation import counted, difference_range, milliseconds, percent, points, rounded

DATASET = Column("Dataset", numeric=False)
GAPS = {"failed": "failed", "no_time": "did not fit", "over_limits": "over limits"}
DARKEST_REGRET = 0.2


def suite_matrix(verdict: Verdict) -> Matrix:
    lines = [
        Line(
            standing.nominee.name,
            standing.nominee.params,
            [_square(standing, *pair) for pair in zip(verdict.columns, standing.results, strict=True)],
            "the pick" * (standing is verdict.pick),
        )
        for standing in verdict.standings
    ]
    caption = (
        "Each cell has its points against the best of its column, then its score on held-out folds. Scores compare "
        "only within a column. * is that study's own winner and † another of its leaders: these images helped to "
        "choose them, which favours them there."
    )
    columns = [Cell(column.name, measure_of(column)) for column in verdict.columns]
    return Matrix("Architectures by datasets", columns, lines, caption)


def suite_tables(verdict: Verdict) -> list[Table]:
    return [table for table in (_means(verdict), _costs(verdict), _terms(verdict)) if table.rows]


def _square(standing: Standing, column: TableColumn, result: Result) -> Square:
    params, nominee, studies = result.attempt.params, standing.nominee, set(column.studies)
    if not (result.score and result.regret):
        return Square(GAPS[result.attempt.gap or "failed"], tone="gap")
    mark = "*" if studies & set(nominee.wins_in) else "†" * bool(studies & set(nominee.leads_in))
    is_trained = params.rounds_field and not params.is_closed_form
    rounds = counted(params.rounds, (params.rounds_field or "").removesuffix("s")) if is_trained else ""
    shape = str(params.shape) * (params.shape != nominee.params.changed(aspect_ratio=1.0).shape)
    return Square(
        "best" if result.is_best else points(-result.regret.value),
        percent(result.score.value) + mark,
        ", ".join(filter(None, [shape, rounds])),
        "best" if result.is_best else "behind",
        round(min(1, result.regret.value / DARKEST_REGRET) ** 0.5, 2),
    )


def _means(verdict: Verdict) -> Table:
    rows = [
        {
            RANK: Cell(str(place)),
            ARCHITECTURE: Cell(one.nominee.name, _remark(verdict, one)),
            Column("Mean regret"): _points_cell(one.mean_regret),
            Column("Mean rank"): Cell(f"{rank.value:.1f}", f"{rank.low:.1f} to {rank.high:.1f}"),
            Column("Behind #1", optional=True): _points_cell(one.behind_pick),
            LATENCY: Cell(milliseconds(one.milliseconds)) if one.milliseconds else Cell(),
        }
        for place, one in enumerate(verdict.ranked, 1)
        if (rank := one.mean_rank)
    ]
    caption = (
        "Regret is the points behind the best of a dataset, and its mean gives the order. The 95% intervals allow for "
        "the number of rivals, and cover images and seeds on these datasets, not new datasets. Latency is the mean too."
    )
    if left_out := len(verdict.standings) - len(rows):
        caption += f" Left out of this table and its ranks, for a gap: {counted(left_out, 'architecture')}."
    return Table("Mean regret and mean rank", rows, caption)


def _remark(verdict: Verdict, standing: Standing) -> str:
    return "the pick" if standing is verdict.pick else "not separable from #1" * (not is_separable(standing))


def _costs(verdict: Verdict) -> Table:
    def row(pick: Standing, at: int) -> Row:
        best = next(standing for standing in verdict.standings if standing.results[at].is_best)
        return {
            DATASET: Cell(
                verdict.columns[at].name, "the pick is best" if best is pick else f"the best is {best.nominee.name}"
            ),
            Column("Best's score", optional=True): score_cell(best.results[at].score),
            Column("Pick's score"): score_cell(pick.results[at].score),
            Column("Cost"): _points_cell(pick.results[at].regret),
        }

    rows = [row(verdict.pick, at) for at in verdict.counted] if verdict.pick else []
    return Table("What the pick costs", rows, "In points, paired on the same images, with 95% intervals.")


def _terms(verdict: Verdict) -> Table:
    rows = [
        {
            DATASET: Cell(column.name, f"{len(column.data.classes)} classes, on {column.device}"),
            Column("Images"): Cell(f"{len(images.labels):,}", f"of {_all_but_test(column):,}"),
            Column("Folds"): Cell(str(max(images.folds[0]) + 1), counted(len(images.folds), "repeat")),
            Column("Allowance"): Cell(
                f"{rounded(column.allowance, 2)} s", "a run" if column.uses_clock else "a run, nominal"
            ),
        }
        for column in verdict.columns
        if (images := column.images) and images.folds and column.allowance
    ]
    caption = (
        "On each dataset, all were trained afresh on the same folds, with no test image. Each run had the same "
        "allowance, and ended sooner only with all the epochs that its study allows. A frozen backbone's features "
        "are outside it."
    )
    return Table("How it was measured", rows, caption)


def _all_but_test(column: TableColumn) -> int:
    return sum(column.data.counts["train"]) + sum(column.data.counts["validation"])


def _points_cell(interval: Interval | None) -> Cell:
    return Cell(points(interval.value), difference_range(interval)) if interval else Cell()
