import csv
import io
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from bench.config.params import Params
from bench.report.answer import headline
from bench.report.comparison import Comparison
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
    pages = [Comparison.of_unrelated({one.name: one}, {}).page() for one in (summary, harmless_summary)]
    assert Document(pages[0]).tags == Document(pages[1]).tags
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


def test_the_first_screen_has_what_a_reader_acts_on_and_the_rest_comes_apart(tmp_path):
    summary, trials = make_study()
    summary = changed(summary, notes=["A remark.", "A warning."], warnings=["A warning."])
    folder = store_study(tmp_path, summary, trials)
    terminal = " ".join(printed(summary, folder).split())
    screens = (
        Document(folder.report.read_text("utf-8").partition("<nav")[0]).text,
        markdown(folder).text.partition("Finalists")[0],
        terminal[terminal.index("The best network is") :],
    )
    for screen, whole in zip(screens, (page(folder).text, markdown(folder).text, terminal), strict=True):
        assert all(text in screen for text in ("A warning.", "The fastest finalist", "Check 12 labels"))
        assert not any(text in screen for text in ("A remark.", "was used once"))
        assert (whole.count("A warning."), whole.count("A remark."), whole.count("--all-data")) == (1, 1, 1)
        assert "points above" in whole.partition("learning_rate")[2]


def test_every_link_leads_to_a_section_and_long_names_may_break_at_underscores(tmp_path):
    html = store_study(tmp_path, *make_study()).report.read_text("utf-8")
    links, sections = (set(re.findall(pattern, html)) for pattern in ('href="#(.+?)"', '<section id="(.+?)"'))
    assert sections < links <= set(re.findall(' id="(.+?)"', html))
    assert "vit_<wbr>small_<wbr>patch14_<wbr>dinov2" in html
    assert "suggested sound" in Document(html).text


def test_one_trial_without_finals_makes_a_report(tmp_path):
    text = page(store_study(tmp_path, *make_study(trials=1, finals=False))).text
    assert "Never varied: it was" in text
    assert "Confusion matrix" in text
    assert "Finalists" not in text


def test_the_page_of_a_large_study_stays_small(tmp_path):
    folder = store_study(tmp_path, *make_study(trials=1000, classes=[f"class {number}" for number in range(100)]))
    document = page(folder)
    assert "Commonest confusions" in document.text
    assert "class 95\xa0(96)" in document.text.partition("Commonest confusions")[0]
    assert document.tags.count("td") < 1000
    assert folder.report.stat().st_size < 1_000_000
