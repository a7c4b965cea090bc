"""A suite's result for Python."""

from functools import cached_property
from pathlib import Path

from pandas import DataFrame

from bench.report.comparison import Comparison
from bench.report.frames import cells_frame, standings_frame
from bench.report.notebook import notebook_view
from bench.study.results import Study


class SuiteResult:
    def __init__(self, comparison: Comparison, page: Path) -> None:
        assert comparison.verdict
        self._comparison, self._verdict = comparison, comparison.verdict
        self.page, self.headline = page.absolute(), comparison.headline
        self.pick = self._verdict.pick.nominee.name if self._verdict.pick else None
        """The architecture with the least mean regret."""
        self.studies = {name: Study(one, self.page.parent / name) for name, one in comparison.summaries.items()}

    @cached_property
    def ranking(self) -> DataFrame:
        """A row for each architecture, the pick first."""
        return standings_frame(self._verdict)

    @cached_property
    def cells(self) -> DataFrame:
        """A row for each architecture on each dataset."""
        return cells_frame(self._verdict)

    def __repr__(self) -> str:
        return f"<Suite of {', '.join(self.studies)}: pick {self.pick!r}>"

    def _repr_html_(self) -> str:
        shown = self._comparison
        tables = [*shown.matrix.tables(len(shown.matrix.columns)), *shown.tables]
        return notebook_view(", ".join(self.studies), shown.headline, shown.findings, tables, self.page)
