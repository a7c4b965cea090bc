import csv
import io
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from bench.config.params import Params
from bench.report.answer import headline
from bench.report.comparison import comparison_page
from bench.report.terminal import print_summary
from tests.report.made_up import changed, make_operating_point, make_study, store_study

HOSTILE = [
    '<script>alert(1)</script>"><img src=x onerror=alert(1)>',
    "[bold red]x[/nothing] :smile: [link](x) ![a](b)",
    "=1+1 | *a* _b_ `c` &amp; \\",
    "{{ 7 * 7 }} 裂缝",
]


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.attributes = "", [], set()
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def page(folder):
    return Document(folder.report.read_text("utf-8"))


def markdown(folder):
    return Document(MarkdownIt().enable("table").render((folder.path / "ranking.md").read_text("utf-8")))


def printed(summary, folder, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    print_summary(summary, console, folder)
    return console.file.getvalue()


def rows(path, encoding="utf-8"):
    with path.open(newline="", encoding=encoding) as file:
        return list(csv.DictReader(file))


def test_every_output_gives_the_same_answer_and_calls_generated_data_generated(tmp_path):
    summary, trials = make_study()
    summary = changed(summary, data=changed(summary.data, generated=True), notes=["A note of the search."])
    folder = store_study(tmp_path, summary, trials)
    for text in (page(folder).text, markdown(folder).text, " ".join(printed(summary, folder).split())):
        assert headline(summary) in text
        assert "These images are generated" in text
        assert "A note of the search." in text
    assert rows(folder.path / "ranking.csv")[0]["generated_data"] == "True"
    assert folder.read_summary() == summary


def test_trials_csv_lists_every_trial_with_parameters_that_can_be_read_back(tmp_path):
    summary, trials = make_study()
    table = rows(store_study(tmp_path, summary, trials).path / "trials.csv")
    assert [int(row["trial"]) for row in table] == [trial.number for trial in trials]
    assert {row["state"] for row in table} == {"complete", "pruned", "failed", "cut_off"}
    assert [Params.of({name: row[name] for name in Params.all_fields()}) for row in table] == [t.params for t in trials]
    assert (table[5]["error"], table[5]["validation_loss"]) == ("The loss diverged.", "")
    assert table[-1]["baseline"] == "tutorial"


def test_ranking_csv_lists_every_architecture(tmp_path):
    summary, trials = make_study()
    table = rows(store_study(tmp_path, summary, trials).path / "ranking.csv")
    assert [int(row["rank"]) for row in table] == [entry.rank for entry in summary.ranking]
    assert [row["pick"] for row in table[:3]] == ["best", "fastest", ""]
    assert float(table[1]["behind_best_low"]) == summary.ranking[1].behind_best.low < 0
    assert (table[0]["test_errors"], table[-1]["test_errors"]) == ("3", "")


@pytest.mark.parametrize("name", HOSTILE)
def test_users_names_stay_text(tmp_path, name):
    def stored(name, results):
        summary, trials = make_study(classes=(name, "other"))
        baseline = changed(summary.baselines[0], name=name)
        summary = changed(summary, baselines=[baseline], notes=[name], operating_point=make_operating_point())
        trials[-1] = changed(trials[-1], baseline=name)
        return summary, store_study(results, summary, trials)

    summary, folder = stored(name, tmp_path / "hostile")
    harmless_summary, harmless = stored("x" * len(name), tmp_path / "harmless")
    for read in (page, markdown):
        assert (read(folder).tags, read(folder).attributes) == (read(harmless).tags, read(harmless).attributes)
        assert f"To catch 99% of '{name}'" in read(folder).text
    assert f"{name}.jpg" in page(folder).text
    assert Document(comparison_page([summary])).tags == Document(comparison_page([harmless_summary])).tags
    assert printed(summary, folder, width=120).count(f"{name}  ") >= 2
    assert rows(folder.path / "trials.csv", "utf-8-sig")[-1]["baseline"] == "'" * name.startswith("=") + name


def test_escape_codes_and_line_breaks_in_a_name_are_spelt_out(tmp_path):
    summary, trials = make_study(classes=("a\x1b[2J\n# b", "other"))
    summary = changed(summary, operating_point=make_operating_point())
    folder = store_study(tmp_path, summary, trials)
    assert r"a\x1b[2J\n# b" in printed(summary, folder)
    assert r"a\x1b[2J\n# b" in markdown(folder).text


@pytest.mark.parametrize("width", [80, 120])
def test_the_terminal_cuts_no_figure_and_no_name(tmp_path, width):
    summary, trials = make_study()
    output = printed(summary, store_study(tmp_path, summary, trials), width)
    assert max(len(line) for line in output.splitlines() if str(tmp_path) not in line) <= width
    assert "…" not in output
    assert re.search(r"^3 +vit_small_patch14_dinov2\.lvd142m .* 97\.20% .* 97\.50% .* 0\.89 ms", output, re.M)
    assert re.search(r"^tutorial .* 93\.50% ", output, re.M)


def test_one_trial_without_finals_makes_a_report(tmp_path):
    text = page(store_study(tmp_path, *make_study(trials=1, finals=False))).text
    assert "Too few trials to estimate importance" in text
    assert "Confusion matrix" in text
    assert "Finalists" not in text


def test_the_page_of_a_large_study_stays_small(tmp_path):
    folder = store_study(tmp_path, *make_study(trials=1000, classes=[f"class {number}" for number in range(100)]))
    document = page(folder)
    assert "Commonest confusions" in document.text
    assert document.tags.count("td") < 1000
    assert folder.report.stat().st_size < 1_000_000
