"""Several studies on one page and in the terminal: a suite's verdict, or else what each of them tried."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from rich.console import Console

from bench.report.answer import headline
from bench.report.matrix import Matrix
from bench.report.rendering import render
from bench.report.suite_answer import suite_findings, suite_headline
from bench.report.suite_tables import suite_matrix, suite_tables
from bench.report.table import Table
from bench.report.terminal_table import WIDEST, bullets, plain, print_table, print_text
from bench.report.unrelated import tried_matrix, unrelated_findings, unrelated_headline, unrelated_tables
from bench.report.verdict import Verdict, judge_suite
from bench.store.suite import SuiteRecord
from bench.store.summary import Summary

LEAST_FOR_NAMES, LEAST_FOR_A_DATASET = 32, 13
"""Columns of a terminal."""


@dataclass(frozen=True)
class Comparison:
    summaries: dict[str, Summary]
    """By the names of their folders."""
    headline: str
    findings: list[str]
    matrix: Matrix
    tables: list[Table]
    verdict: Verdict | None = None
    command: str = ""

    @classmethod
    def of_suite(cls, summaries: dict[str, Summary], record: SuiteRecord) -> Comparison:
        verdict = judge_suite(record)
        words = suite_headline(verdict, len(summaries)), suite_findings(verdict, record, summaries)
        return cls(summaries, *words, suite_matrix(verdict), suite_tables(verdict), verdict, record.command)

    @classmethod
    def of_unrelated(cls, summaries: dict[str, Summary], tests: Mapping[str, Hashable]) -> Comparison:
        """`tests` are equal for the studies whose winners' test scores are of the same thing."""
        groups = [[name for name in tests if tests[name] == test] for test in dict.fromkeys(tests.values())]
        alike, matrix = [names for names in groups if len(names) > 1], tried_matrix(summaries)
        findings = unrelated_findings(summaries, alike)
        return cls(summaries, unrelated_headline(matrix), findings, matrix, unrelated_tables(summaries, alike))

    def page(self) -> str:
        """For the results folder, from which its links start."""
        answer = headline if self.verdict else lambda summary: f"Its winner is '{summary.best.architecture}'."
        reports = [(name, f"{quote(name)}/report.html", answer(one)) for name, one in self.summaries.items()]
        return render("comparison.html", comparison=self, reports=reports)

    def print(self, console: Console, page: Path) -> None:
        """The tables come first, so that the answer is what stays on the screen."""
        widest = max(LEAST_FOR_A_DATASET, *(len(column.text) + 2 for column in self.matrix.columns))
        side_by_side = max(1, (min(console.width, WIDEST) - LEAST_FOR_NAMES) // widest)
        console.print()
        for table in (*self.matrix.tables(side_by_side), *reversed(self.tables)):
            print_table(console, table)
        print_text(console, self.headline, "bold")
        console.print()
        console.print(bullets(list(map(plain, self.findings))), width=WIDEST)
        console.print()
        console.print(plain(f"Comparison  {page}"), soft_wrap=True)
