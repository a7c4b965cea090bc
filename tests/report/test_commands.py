import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench.cli import main
from bench.system.locations import shipped_studies
from tests.report.made_up import changed, make_study, store_study


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    store_study(tmp_path, *make_study("walls"))
    summary, trials = make_study("drawn", trials=20, finals=False)
    store_study(tmp_path, changed(summary, data=changed(summary.data, generated=True)), trials)
    return tmp_path


def test_list_shows_shipped_finished_unfinished_and_damaged_studies(results, capsys):
    for name in ("[red]begun", "broken"):
        (results / name).mkdir()
        (results / name / "study.json").write_text("{}")
    (results / "broken" / "summary.json").write_text("{")
    (results / "reference").mkdir()
    main(["list", "--results", str(results)])
    output = capsys.readouterr().out
    assert all(re.search(rf"^{name} +\w", output, re.M) for name in shipped_studies())
    assert re.search(r"^walls +mobilenetv3.* 98\.50% +40$", output, re.M)
    assert re.search(r"^drawn .*\ngenerated data", output, re.M)
    assert re.search(r"^\[red\]begun +not finished", output, re.M)
    assert re.search(r"^broken +summary.json is damaged", output, re.M)
    assert "reference" not in output


def test_list_without_results_says_how_to_start(tmp_path, capsys):
    main(["list", "--results", str(tmp_path / "none")])
    assert "There are no studies" in capsys.readouterr().out


def test_list_imports_nothing_heavy(results):
    program = "import sys, bench.cli; bench.cli.main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", program, "list", "--results", results]
    imported = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2]).stderr
    assert not {"pydantic", "numpy", "jinja2", "torch"} & set(imported.split())


@pytest.mark.parametrize("studies", [["--study", "walls", "drawn"], ["--study", "walls", "--study", "drawn"]])
def test_several_studies_are_compared_by_architecture(results, capsys, studies):
    main(["report", *studies, "--results", str(results)])
    output = capsys.readouterr().out
    assert "1,200 generated images" in output
    winner = make_study()[0].best.architecture
    assert "What was tried where" in output and "1 of " in output
    assert winner in (results / "comparison.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--study", "absent"], "There is no study 'absent'"),
        (["--study", "walls", "--tolerance", "-1"], "give points between 0 and 100"),
        (["--study", "walls", "--tolerance", "nan"], "give points between 0 and 100"),
    ],
)
def test_a_mistake_gets_one_line(results, capsys, arguments, message):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(["report", *arguments, "--results", str(results)])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
