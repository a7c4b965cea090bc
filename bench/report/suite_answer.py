"""A suite's verdict in sentences: what to standardise on, what that costs, and how far the evidence goes."""

from bench.report.verdict import Standing, Verdict
from bench.stats.across_datasets import datasets_needed, wins_most_datasets
from bench.store.suite import SuiteRecord, TableColumn
from bench.store.summary import EQUALLY_LONG, Summary
from bench.system.notation import METRIC_NAMES, counted, difference_range, milliseconds, points, rounded

MUCH_FASTER = 1.5
FAULTS = {"failed": "failed", "over_limits": "is above the study's limits"}


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def measure_of(column: TableColumn) -> str:
    aim = column.aim
    if aim.min_recall:
        return f"specificity at {100 * aim.min_recall:g}% recall"
    return f"F1 for '{aim.positive}'" if aim.metric == "positive_f1" else METRIC_NAMES[aim.metric]


def suite_headline(verdict: Verdict, studies: int) -> str:
    if not (pick := verdict.pick):
        return "No architecture was measured on every dataset, so there is none to standardise on."
    name, rivals = pick.nominee.name, verdict.ranked[1:]
    close = sum(not is_separable(rival) for rival in rivals)
    if (measured := sum(len(verdict.columns[at].studies) for at in verdict.counted)) < studies:
        opening = f"Only {measured} of the {studies} studies' datasets could be measured, and there '{name}' leads."
    elif not rivals:
        opening = f"'{name}' is the only architecture that was measured on every dataset."
    elif not close:
        opening = f"Standardise on '{name}'."
    elif close < len(rivals):
        opening = f"Standardise on '{name}', though it is not separable from {close} of the {len(rivals)} others."
    else:
        opening = f"If you must standardise now, take '{name}': it leads, but is not separable from any rival."
    return f"{opening} {_costs(verdict, pick)}"


def _costs(verdict: Verdict, pick: Standing) -> str:
    regrets = {column.name: one.regret for column, one in zip(verdict.columns, pick.results, strict=True) if one.regret}
    free = [column.name for column, one in zip(verdict.columns, pick.results, strict=True) if one.is_best]
    costs = [f"{points(regret.value)} points on {name}" for name, regret in regrets.items() if name not in free]
    if len(free) > 1 and costs:
        costs = [f"nothing on {listed(free)}, and {listed(costs)}"]
    elif free:
        costs = [f"nothing on {listed(free)}", *costs]
    worst = max(regrets, key=lambda name: regrets[name].high)
    doubt = f" The intervals allow up to {points(regrets[worst].high)} on {worst}." * (regrets[worst].high > 0)
    return f"Against the best architecture measured on each dataset, it costs {listed(costs)}.{doubt}"


def suite_findings(verdict: Verdict, record: SuiteRecord, summaries: dict[str, Summary]) -> list[str]:
    tolerance = min(summary.tolerance for summary in summaries.values())
    sentences = [
        *_state(record, verdict, summaries),
        _faster(verdict, tolerance),
        _new_datasets(verdict),
        _cut_short(verdict),
        *_upsets(verdict),
        *_doubtful_data(verdict, summaries),
        _late(verdict),
        *(sentence for standing in verdict.standings for sentence in _faults(verdict, standing)),
    ]
    return list(filter(None, sentences))


def is_separable(standing: Standing) -> bool:
    return bool(standing.behind_pick and standing.behind_pick.low > 0)


def _state(record: SuiteRecord, verdict: Verdict, summaries: dict[str, Summary]) -> list[str]:
    changed = [name for name, one in summaries.items() if one.run.finished != record.nominated_from.get(name)]
    tabled = {name for column in verdict.columns for name in column.studies}
    missing = [name for name in summaries if name not in tabled]
    nominated = {name for nominee in record.nominees for name in nominee.wins_in}
    crowded_out = [name for name in summaries if name not in nominated]
    return [
        f"The suite was interrupted before it measured {listed(missing)}: its command goes on." if missing else "",
        f"The table is older than the last run of {listed(changed)}: the suite's command renews it." if changed else "",
        f"The table is full, so it lacks the winner of {listed(crowded_out)}." if crowded_out else "",
    ]


def _faster(verdict: Verdict, tolerance: float) -> str:
    """The quickest that is shown to be as good, or failing that, the quickest that may be."""
    own = verdict.pick and verdict.pick.milliseconds
    quicker = [
        (behind.high > tolerance, is_separable(rival), time, rival.nominee.name, behind)
        for rival in verdict.ranked
        if own and (behind := rival.behind_pick) and (time := rival.milliseconds) and MUCH_FASTER * time <= own
    ]
    if not (own and quicker):
        return ""
    # Where all are clearly worse, the least bad is the one to know of.
    may_be_worse, _, time, name, behind = min(quicker, key=lambda one: (*one[:2], one[4].value if one[1] else one[2]))
    shown = f" That is within the {100 * tolerance:g}-point tolerance." * (not may_be_worse)
    return (
        f"'{name}' is {rounded(own / time, 2)} times as fast ({milliseconds(time)} against {milliseconds(own)}), and "
        f"{points(behind.value)} points behind on average (95% interval {difference_range(behind)}).{shown}"
    )


def _new_datasets(verdict: Verdict) -> str:
    if not (rivals := verdict.ranked[1:]):
        return ""
    count, entrants, away = len(verdict.counted), len(verdict.standings), verdict.away
    scope = f"The intervals cover images and seeds on {f'these {count} datasets' if count > 1 else 'this dataset'} only"
    if away < (needed := datasets_needed(entrants)):
        return (
            f"{scope}, which says little about a new one. To show that the pick usually leads would take at least "
            f"{needed} datasets that had no part in choosing it, and here there {'is' if away == 1 else 'are'} {away}."
        )
    closest = min(rivals, key=lambda rival: rival.beaten_away)
    among = f"{closest.beaten_away} of the {away} datasets that had no part in choosing it"
    if wins_most_datasets(closest.beaten_away, away, entrants):
        return (
            f"{scope}. But the pick beat each rival on at least {among}. If new datasets are like these, it is shown "
            "to beat each on most of them (sign test, at 95%)."
        )
    return f"{scope}. The pick is not shown to lead on new ones: it beat '{closest.nominee.name}' on {among}."


def _cut_short(verdict: Verdict) -> str:
    rounds = [
        result.attempt.params.rounds
        for standing in verdict.standings
        for result in standing.results
        if result.score and result.attempt.params.rounds < EQUALLY_LONG * standing.nominee.params.rounds
    ]
    if not rounds:
        return ""
    span = " to ".join(map(str, sorted({min(rounds), max(rounds)})))
    return (
        f"The verdict is for this much training. In {counted(len(rounds), 'cell')} the allowance bought {span} epochs, "
        "under half of the most that such a network may have, and more could change the order: --time raises that."
    )


def _upsets(verdict: Verdict) -> list[str]:
    """A study's own winner that the table puts clearly behind at home: the two had other terms, or other rivals."""
    return [
        f"On {column.name}, the study's own winner '{standing.nominee.name}' is clearly behind here. The study may not "
        "have tried the table's best, or its winner needs more training than the table gives."
        for standing in verdict.standings
        for column, result in zip(verdict.columns, standing.results, strict=True)
        if result.regret and result.regret.low > 0 and not set(column.studies).isdisjoint(standing.nominee.wins_in)
    ]


def _doubtful_data(verdict: Verdict, summaries: dict[str, Summary]) -> list[str]:
    generated = [column.name for column in verdict.columns if column.data.generated]
    shared = [listed(column.studies) for column in verdict.columns if len(column.studies) > 1]
    guessing = [name for name, one in summaries.items() if one.best.test and one.best.test.beats_guessing is False]
    measures = list(dict.fromkeys(measure_of(verdict.columns[at]) for at in verdict.counted))
    return [
        f"The images of {listed(generated)} are generated, and say nothing about real photos." if generated else "",
        *(f"{names} have the same data, so they count as one dataset." for names in shared),
        f"No winner is shown to beat guessing on {listed(guessing)}, so the order there means little."
        if guessing
        else "",
        f"The means add up points of different scores: {listed(measures)}." if len(measures) > 1 else "",
    ]


def _late(verdict: Verdict) -> str:
    count = sum(attempt.gap == "no_time" for column in verdict.columns for attempt in column.attempts)
    return f"{counted(count, 'cell')} did not fit the time: run the suite again with more --time." if count else ""


def _faults(verdict: Verdict, standing: Standing) -> list[str]:
    places: dict[str, list[str]] = {}
    for column, result in zip(verdict.columns, standing.results, strict=True):
        if fault := FAULTS.get(result.attempt.gap or ""):
            places.setdefault(f"{fault}: {result.attempt.reason.rstrip('.')}", []).append(column.name)
    return [f"On {listed(names)}, '{standing.nominee.name}' {why}." for why, names in places.items()]
