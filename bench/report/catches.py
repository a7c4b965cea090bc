"""The answer to `--min-recall`, in sentences and as a table of thresholds."""

from bench.report.table import Cell, Column, Row, Table
from bench.stats.scores import Alarms, OperatingPoint, Threshold
from bench.system.notation import counted, exactly, percent, rounded, score_range

COSTLY_SHARE = 0.05
"""Of the other images: false alarms on fewer than these are not worth a remark."""
FEW_MISSES = 3
"""A threshold that may miss no more than this rests on single images."""


def catches(alarms: Alarms) -> str:
    return (
        f"catches {alarms.caught:,} of {alarms.positives:,}, with {counted(alarms.false_alarms, 'false alarm')} "
        f"in {alarms.negatives:,}"
    )


def catches_in_full(alarms: Alarms, positive: str | None) -> str:
    return (
        f"{catches(alarms)}: a recall of {percent(alarms.recall.value)} for '{positive}' "
        f"(95% interval {score_range(alarms.recall)}%) and a false alarm rate of "
        f"{percent(alarms.false_alarm_rate.value)} ({score_range(alarms.false_alarm_rate)}%)"
    )


def promise(point: OperatingPoint) -> str:
    return f"{rounded(100 * point.min_recall, 6)}%"


def threshold_findings(point: OperatingPoint, positive: str | None) -> list[str]:
    rule = f"To catch {promise(point)} of '{positive}', the model flags an image from a confidence of "
    rule += f"{exactly(point.threshold)}."
    if not point.on_own_weights:
        return [
            f"{rule} Release 0.1.0 set this on other weights than those that ship, and took every other score here "
            "without it. Run the study's command again to mend both."
        ]
    chosen = f"{rule} On the held-out images that chose this threshold it {catches(point.out_of_fold)}."
    return [chosen, _costly(point, positive), _broken(point, positive)]


def threshold_table(point: OperatingPoint) -> Table:
    rows = [_row(one, one is point) for one in sorted([point, *point.others], key=lambda one: one.threshold)]
    caption = "The winner's weights. Choose by the held-out columns, and apply another with `predict --threshold`."
    return Table("Thresholds", rows if point.others else [], caption)


def _row(threshold: Threshold, ships: bool) -> Row:
    row = {Column("Threshold", numeric=False): Cell(exactly(threshold.threshold) + " (ships)" * ships)}
    for name, alarms in {"Held-out": threshold.out_of_fold, "Test": threshold.test}.items():
        row[Column(f"{name} caught")] = Cell(f"{alarms.caught:,} of {alarms.positives:,}") if alarms else Cell()
        row[Column(f"{name} alarms")] = Cell(f"{alarms.false_alarms:,} of {alarms.negatives:,}") if alarms else Cell()
    return row


def _costly(point: OperatingPoint, positive: str | None) -> str:
    """When the threshold is as low as it is for the sake of one image, or for want of any."""
    own = point.out_of_fold
    is_few = (1 - point.min_recall) * own.positives <= FEW_MISSES
    if not is_few or own.false_alarms < COSTLY_SHARE * own.negatives:
        return ""
    few = f"Few positives make this promise costly: it rests on {counted(own.positives, 'held-out image')} of "
    few += f"'{positive}', and more of them would allow a higher threshold."
    if own.positives < 2:
        return few
    near = [other for other in point.others if other.out_of_fold.caught >= own.caught - 1]
    cheaper = min(near, key=lambda other: other.out_of_fold.false_alarms, default=point)
    if 2 * cheaper.out_of_fold.false_alarms > own.false_alarms:
        return ""
    return f"{few} At {exactly(cheaper.threshold)}, with no promise, it {catches(cheaper.out_of_fold)} there."


def _broken(point: OperatingPoint, positive: str | None) -> str:
    if not point.test or point.test.recall.high >= point.min_recall:
        return ""
    return (
        f"The recall on the test set is clearly below {promise(point)}: its images of '{positive}' may differ from "
        "those in training, or the held-out ones were easy by chance."
    )
