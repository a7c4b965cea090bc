"""A result as Python shows it: one line, and a fragment of HTML for notebooks."""

from pathlib import Path

from bench.report.answer import findings, headline, metric_name
from bench.report.rendering import render
from bench.report.standings import standings
from bench.report.table import Table
from bench.store.summary import Summary
from bench.system.notation import counted, milliseconds, percent

MOST_SCREENED = 5


def study_line(summary: Summary) -> str:
    best, test = summary.best, summary.best.test
    facts = [f"{counted(sum(summary.trial_counts.values()), 'trial')}", f"best {best.architecture!r}"]
    if test:
        images = counted(test.images, "generated test image" if summary.data.generated else "test image")
        facts.append(f"{percent(test.score.value)} {metric_name(summary)} on {images}")
        facts += ["not shown to beat guessing"] * (test.beats_guessing is False)
    if best.latency:
        facts.append(milliseconds(best.latency.milliseconds))
    return f"<Study {summary.name!r}: {', '.join(facts)}>"


def study_view(summary: Summary, report: Path) -> str:
    return notebook_view(summary.name, headline(summary), findings(summary), standings(summary, MOST_SCREENED), report)


def notebook_view(title: str, answer: str, remarks: list[str], tables: list[Table], page: Path) -> str:
    return render("notebook.html", title=title, answer=answer, remarks=remarks, tables=tables, page=page)
