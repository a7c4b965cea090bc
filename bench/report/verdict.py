"""The figures of a suite's table, from its stored answers: each cell's regret, each row's means, and the pick."""

from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from bench.search.judging import finals_judge
from bench.stats.across_datasets import Contest, mean_difference, mean_of_bounds
from bench.stats.scores import Interval
from bench.store.suite import Attempt, Nominee, SuiteRecord, TableColumn


@dataclass(frozen=True)
class Result:
    """A cell. One with a gap has no figures."""

    attempt: Attempt
    score: Interval | None = None
    regret: Interval | None = None

    @property
    def is_best(self) -> bool:
        return self.regret is not None and round(self.regret.value, 12) == 0


@dataclass(frozen=True)
class Standing:
    """A row. Only one that was measured on every dataset that counts has means."""

    number: int
    nominee: Nominee
    results: list[Result]
    """One for each of the record's columns."""
    mean_rank: Interval | None = None
    mean_regret: Interval | None = None
    behind_pick: Interval | None = None
    """The pick's mean score minus its own."""
    beaten_away: int = 0
    """On how many of the datasets that had no part in choosing the pick."""

    @property
    def milliseconds(self) -> float | None:
        """The mean over the datasets."""
        times = [one.attempt.latency.milliseconds for one in self.results if one.attempt.latency]
        return fmean(times) if times else None


@dataclass(frozen=True)
class Verdict:
    columns: list[TableColumn]
    counted: list[int]
    """The columns in which anything was measured."""
    standings: list[Standing]
    """By mean regret, and then those with gaps."""
    away: int
    """The datasets that had no part in choosing the pick."""

    @property
    def ranked(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.mean_regret]

    @property
    def pick(self) -> Standing | None:
        return next(iter(self.ranked), None)


def judge_suite(record: SuiteRecord) -> Verdict:
    columns, nominees = record.columns, record.nominees
    counted = [at for at, column in enumerate(columns) if any(attempt.answers for attempt in column.attempts)]
    contests = {at: _contest(columns[at], len(counted)) for at in counted}
    whole = [
        row for row in range(len(nominees)) if counted and all(columns[at].attempts[row].answers for at in counted)
    ]

    def standing(row: int) -> Standing:
        results = [
            Result(attempt, contests[at].score(row), contests[at].regret(row)) if attempt.answers else Result(attempt)
            for at, attempt in enumerate(column.attempts[row] for column in columns)
        ]
        if row not in whole:
            return Standing(row, nominees[row], results)
        rank = mean_of_bounds([contest.rank(row, whole) for contest in contests.values()])
        return Standing(row, nominees[row], results, rank, mean_of_bounds([r.regret for r in results if r.regret]))

    standings = sorted(map(standing, range(len(nominees))), key=_order)
    if not whole:
        return Verdict(columns, counted, standings, 0)
    pick = standings[0]
    away = [contests[at] for at in counted if set(columns[at].studies).isdisjoint(pick.nominee.leads_in)]
    for place, rival in enumerate(standings[1 : len(whole)], 1):
        behind = mean_difference([contest.lead(pick.number, rival.number) for contest in contests.values()])
        beaten = sum(contest.beats(pick.number, rival.number) for contest in away)
        standings[place] = replace(rival, behind_pick=behind, beaten_away=beaten)
    return Verdict(columns, counted, standings, len(away))


def _contest(column: TableColumn, datasets: int) -> Contest:
    assert column.images
    judge = replace(finals_judge(column.data, column.aim, column.images), min_recall=column.aim.min_recall)
    answers = {row: np.array(attempt.answers) for row, attempt in enumerate(column.attempts) if attempt.answers}
    return Contest(judge, answers, [attempt.params.family for attempt in column.attempts], datasets)


def _order(standing: Standing) -> tuple[float, float]:
    """Of equals, the quicker."""
    return round(standing.mean_regret.value, 12) if standing.mean_regret else np.inf, standing.milliseconds or np.inf
