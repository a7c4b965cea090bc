"""The result of a study in sentences, the same on the page, in Markdown and in the terminal."""

from bench.report.catches import catches, catches_in_full, promise, threshold_findings
from bench.report.predecessor import predecessor_sentence
from bench.report.screening import what_review_buys
from bench.report.speed import best_under_limits, fastest_pick, quicker_choice
from bench.stats.scores import Interval, TestResult
from bench.store.summary import Entry, Summary
from bench.system.notation import (
    METRIC_NAMES,
    counted,
    difference_range,
    milliseconds,
    percent,
    points,
    rounded,
    score_range,
)

GENERATED = "These images are generated: the scores say nothing about real photos."
GUESSING = (
    "The order below means little. The labels may be wrong or not visible in the images, the test set too small, or "
    "the training too short: look at the samples in the report, then add images or --time."
)


def headline(summary: Summary) -> str:
    """Which network, how good, how fast, and against which baseline."""
    best, point = summary.best, summary.operating_point
    facts = []
    if best.test and point and point.test:
        facts.append(f"on {_test_images(summary, best.test)} it {catches_in_full(point.test, summary.positive)}")
    elif best.test:
        facts.append(
            f"{percent(best.test.score.value)} {metric_name(summary)} on {_test_images(summary, best.test)} "
            f"(95% interval {score_range(best.test.score)}%, {counted(best.test.errors, 'error')})"
        )
    if best.latency:
        facts.append(
            f"{'takes ' * bool(point)}{milliseconds(best.latency.milliseconds)} an image on {best.latency.device}"
        )
    details = f": {', and '.join(facts)}." if facts else "."
    if _may_be_guessing(summary):
        return f"The winner is not shown to beat guessing. It is '{best.architecture}'{details}"
    return f"The best network is '{best.architecture}'{details} {_against_baseline(summary)}".strip()


def findings(summary: Summary) -> list[str]:
    """What to know after the headline, most useful first."""
    return [*key_findings(summary), *fine_print(summary)]


def key_findings(summary: Summary) -> list[str]:
    """What a reader acts on beside the headline: reasons not to trust it, the threshold, and a quicker choice."""
    point, is_guessing = summary.operating_point, _may_be_guessing(summary)
    sentences = [
        GENERATED if summary.data.generated else "",
        GUESSING * is_guessing,
        *summary.warnings,
        predecessor_sentence(summary.predecessor) if summary.predecessor else "",
        *(threshold_findings(point, summary.positive) if point else []),
        *([] if is_guessing else [_test_shortfall(summary.best), quicker_choice(summary), _review(summary)]),
    ]
    return [sentence for sentence in sentences if sentence]


def fine_print(summary: Summary) -> list[str]:
    """The rest of what there is to know about the ranking, most useful first."""
    speed = [*best_under_limits(summary), fastest_pick(summary)]
    sentences = [
        *(
            []
            if _may_be_guessing(summary)
            else [_test_excess(summary), _separability(summary), *speed, _families(summary)]
        ),
        what_review_buys(summary.reviewed) if summary.reviewed else "",
        _test_sample(summary.best.test),
        *_baseline_remarks(summary),
        *summary.notes,
        _test_uses(summary),
    ]
    told = {"", *key_findings(summary)}
    return [sentence for sentence in dict.fromkeys(sentences) if sentence not in told]


def finals_metric_name(summary: Summary) -> str:
    """What `Entry.ranked_by` is."""
    point = summary.operating_point
    return f"specificity at {promise(point)} recall" if point and summary.best.specificity else metric_name(summary)


def metric_name(summary: Summary) -> str:
    return f"F1 for '{summary.positive}'" if summary.metric == "positive_f1" else METRIC_NAMES[summary.metric]


def best_of_each_family(summary: Summary) -> dict[str, Entry]:
    leaders: dict[str, Entry] = {}
    for entry in summary.ranking:
        leaders.setdefault(entry.params.family, entry)
    return leaders


def _review(summary: Summary) -> str:
    """Only where there is something to buy."""
    reviewed = summary.reviewed
    return what_review_buys(reviewed) if reviewed and reviewed.errors_caught else ""


def _may_be_guessing(summary: Summary) -> bool:
    return summary.best.test is not None and summary.best.test.beats_guessing is False


def _test_images(summary: Summary, test: TestResult) -> str:
    images = counted(
        test.sampled_from or test.images, "generated test image" if summary.data.generated else "test image"
    )
    return f"{test.images:,} of the {images}" if test.sampled_from else images


def _test_sample(test: TestResult | None) -> str:
    if not (test and test.sampled_from):
        return ""
    return (
        "For want of time the winner was tested on a sample, which favours small classes. Its scores are weighted to "
        f"the classes of all {test.sampled_from:,} test images; its counts are not."
    )


def _against_baseline(summary: Summary) -> str:
    """Only the strongest baseline; the table has the others."""
    alarmed = [(one.name, point.test) for one in summary.baselines if (point := one.operating_point) and point.test]
    if alarmed:
        name, alarms = min(alarmed, key=lambda baseline: baseline[1].false_alarm_rate.value)
        return f"The baseline '{name}' {catches(alarms)}."
    compared = [(one.name, one.test, one.test_behind_best) for one in summary.baselines if one.test]
    if not compared:
        return ""
    name, test, lead = max(compared, key=lambda baseline: baseline[1].score.value)
    errors = counted(test.errors, "error")
    if summary.best.test and summary.best.test.images != test.images:
        errors += f" in {test.images:,}"
    baseline = f"the baseline '{name}', which scores {percent(test.score.value)} ({errors}"
    if lead is None:
        return f"Compare {baseline})."
    paired = f"paired difference {difference_range(lead)} points"
    if not _excludes_zero(lead):
        return f"On these images it is not separable from {baseline}; {paired})."
    return f"That is {points(abs(lead.value))} points {'above' if lead.value > 0 else 'below'} {baseline}; {paired})."


def _excludes_zero(difference: Interval) -> bool:
    return difference.low > 0 or difference.high < 0


def _test_shortfall(best: Entry) -> str:
    # A threshold with a promise is more cautious than those of the finals.
    if best.specificity or not (best.test and best.score) or best.test.score.high >= best.score.low:
        return ""
    return (
        f"The test score is clearly below the {percent(best.score.value)} of the finals: the test images may differ "
        "from the training images, or the last training went badly. See the mistakes in the report."
    )


def _test_excess(summary: Summary) -> str:
    best = summary.best
    if best.specificity or not (best.test and best.score) or best.test.score.low <= best.score.high:
        return ""
    if not any(map(summary.is_less_trained, summary.finalists)):
        return ""
    return (
        f"The test score is clearly above the {percent(best.score.value)} of the finals. The winner was trained "
        "further after them, and less trained finalists might gain as much."
    )


def _separability(summary: Summary) -> str:
    if summary.finals is None:
        return "No finals were held: the order is that of one training each, and small differences may be luck."
    rivals = [entry for entry in summary.ranking if entry.separable is not None]
    tied = [str(entry.rank) for entry in rivals if not entry.separable]
    if not rivals:
        return "The best was the only finalist, so it is not shown to be better than the others."
    if not tied:
        return "The finals separate the best from every other finalist."
    who = f"Rank {tied[0]} is" if len(tied) == 1 else f"Ranks {', '.join(tied[:-1])} and {tied[-1]} are"
    return f"{who} not separable from the best: this data cannot show a difference."


def _families(summary: Summary) -> str:
    leaders = {bool(entry.params.extractor): entry for entry in reversed(summary.ranking)}
    if len(leaders) < 2:
        return ""
    scratch, pretrained = leaders[False], leaders[True]
    other, kind = (scratch, "network from scratch") if pretrained is summary.best else (pretrained, "pretrained one")
    speed = f", {milliseconds(other.latency.milliseconds)}" if other.latency else ""
    named = f"The best {kind} is '{other.architecture}' (rank {other.rank}{speed})."
    if other is pretrained:
        named = f"The winner was trained from scratch. {named}"

    unit = "points"
    if scratch.ranked_by and pretrained.ranked_by:
        without, with_backbone, where = scratch.ranked_by.value, pretrained.ranked_by.value, "In the finals"
        unit += f" of {finals_metric_name(summary)}" * bool(scratch.specificity)
    else:
        without, with_backbone, where = scratch.search_score, pretrained.search_score, "In the search"
    gain = with_backbone - without
    change = f"{'adds' if gain >= 0 else 'loses'} {points(abs(gain))} {unit}"
    doubt = ", which is not separable from no change" if other.separable is False else ""
    return f"{named} {where} a backbone {change} ({percent(with_backbone)} against {percent(without)}){doubt}."


def _baseline_remarks(summary: Summary) -> list[str]:
    remarks = []
    for baseline in summary.baselines:
        if baseline.not_run:
            remarks.append(f"The baseline '{baseline.name}' was not run: {baseline.not_run.rstrip('.')}.")
        if baseline.published:
            remarks.append(
                f"The published accuracy of '{baseline.name}' is {rounded(100 * baseline.published.accuracy, 6)}%, "
                f"on {baseline.published.data.rstrip('.')}."
            )
    return remarks


def _test_uses(summary: Summary) -> str:
    if not summary.best.test:
        return "No network here has been tested, so no score is unbiased."
    if summary.test_uses == 1:
        return "The test set was used once, after the winner was fixed. Only test scores are unbiased."
    return (
        f"The test set has been used {summary.test_uses} times, each after a winner was fixed. "
        "Its scores are unbiased only if the earlier ones steered nothing."
    )
