import io
import re
import subprocess
import sys

import pytest
from rich.console import Console

from bench.cli import main
from bench.config.options import Options
from bench.config.study_file import read_study_file
from bench.report.display import LiveDisplay
from bench.store.study_folder import locked
from tests.studies import ROOT, draw_stripes


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    [line] = capsys.readouterr().err.splitlines()
    assert stop.value.code == 2
    return line


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--data missing", "missing"),
        ("--data one", "class"),
        ("--data empty", "down"),
        ("--study broken.toml", "broken.toml"),
        ("--study default", "--data"),
        ("--data .", "--results"),
        ("--time 5m", "--study"),
        ("--data good --tme 5m", "did you mean --time"),
        ("--data good --time soon", "not a time"),
        ("--data good --trials 0", "trials"),
        ("--data good --min-recall 99", "min_recall"),
        ("--data good --min-recall 0.9", "--positive"),
        ("--data good --positive Down", "'down'"),
        ("--data good --name ../outside", "plain name"),
        ("--data good --from nothing", "no study 'nothing'"),
        pytest.param("--data good --device mps", "--device mps", marks=pytest.mark.skipif("sys.platform == 'darwin'")),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, monkeypatch, capsys, arguments, expected):
    monkeypatch.chdir(tmp_path)
    for name, counts in {"good": (6, 6), "one": (6,), "empty": (6, 0)}.items():
        draw_stripes(tmp_path / name, counts)
    (tmp_path / "broken.toml").write_text("[cnn")
    assert expected in refusal(capsys, *arguments.split(), "--tracking-uri", "off", "--family", "cnn")
    assert not [path for path in tmp_path.glob("results/*") if path.name != ".locks"]


def test_a_second_process_on_a_study_is_refused(study):
    with locked(study.folder()):
        result = subprocess.run(study.command("--trials", 1), capture_output=True, text=True)
    assert result.returncode == 2 and "Another process" in result.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["--tme"], ["predict", "--help"], ["export", "--help"]])
def test_quick_commands_import_nothing_heavy(tmp_path, arguments):
    command = [sys.executable, "-X", "importtime", ROOT / "run_bench.py", *arguments]
    imported = set(
        re.findall(r"\| +(\w+)", subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr)
    )
    assert "bench" in imported and not imported & {"torch", "numpy", "optuna", "mlflow", "pandas", "pydantic"}


def test_init_writes_a_study_file_that_fits_the_data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = draw_stripes(tmp_path / 'my "photos" é', (30, 6))
    main(["init", data.name, "--out", "mine.toml"])
    spec = read_study_file(tmp_path / "mine.toml")
    assert (spec.data.path, spec.aim.positive, spec.spaces["cnn"].domains["image_size"]) == (data, "down", (16,))
    capsys.readouterr()
    assert "exists already" in refusal(capsys, "init", data, "--out", "mine.toml")


def test_a_pipe_gets_plain_lines_and_a_terminal_the_leaders(study, capsys):
    main(study.command("--trials", 2, "--tracking-uri", "off")[2:])
    output = capsys.readouterr().out
    assert "Trial 1 complete" in output and "Finalists" in output and "\x1b" not in output

    console = Console(file=io.StringIO(), width=100)
    display = LiveDisplay(console)
    display.searching(study.trials(), "f1", float("inf"), 5)
    display.training(2, "[red]text", 1, 4)
    console.print(display)
    shown = console.file.getvalue()
    assert "2 of 5 trials" in shown and "[red]text" in shown and study.trials()[0].params.architecture in shown


def test_printed_commands_suit_the_systems_shell(monkeypatch):
    options = Options(data="my photos", name="R&D", group_by=r"wall\d")
    assert options.command("run-bench") == r"run-bench --data 'my photos' --group-by 'wall\d' --name 'R&D'"
    monkeypatch.setattr("bench.system.shell.sys.platform", "win32")
    assert options.command("run-bench") == r'run-bench --data "my photos" --group-by wall\d --name "R&D"'
