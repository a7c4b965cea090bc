import csv

import pytest

import bench
from bench.config.grid import cells, grid_spaces
from bench.config.study_file import read_study_file
from tests.studies import ROOT, SmallStudy, command

GRID = """
sampler = "grid"
repeats = 2

[cnn]
conv_layers = [0, 1]
layer_size = [4, 8]
dense_layers = 1
learning_rate = 0.02
epochs = 5
image_size = 16
batch_size = 16
flips = "none"
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory, stripes):
    """Stopped after three trainings, and continued."""
    study, seen = SmallStudy(tmp_path_factory.mktemp("grid"), stripes), []
    study.file.write_text(GRID)

    def stop_at_the_third(trial):
        seen.append(trial)
        if len(seen) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        study.run(on_trial=stop_at_the_third)
    study.before = study.trials()
    study.printed = command(*study.command("--tracking-uri", "off", "--workers", "1")[2:])
    return study


def test_every_cell_is_trained_as_written_on_paired_seeds(swept):
    trials = swept.trials()
    assert len(trials) == 8 and {(t.state, len(t.history), t.promoted_from) for t in trials} == {("complete", 5, None)}
    assert len({(t.params, t.repeat) for t in trials}) == 8
    assert len({t.seed for t in trials}) == len({(t.seed, t.repeat) for t in trials}) == 2


def test_it_goes_on_where_it_stopped_and_says_what_is_left(swept):
    assert len(swept.before) == 3 and all(trial in swept.trials() for trial in swept.before)
    said = "Grid: 4 cells × 2 seeds = 8 trainings, of which 5 are still to do. With the finals, that will take about"
    assert swept.printed.index(said) < swept.printed.index(" complete |")


def test_each_cell_has_the_mean_of_its_seeds_an_interval_and_a_latency(swept):
    with (swept.folder().path / "grid.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 4
    for row in rows:
        cell = int(row["conv_layers"]), int(row["layer_size"])
        own = [t.scores.f1 for t in swept.trials() if (t.params.conv_layers, t.params.layer_size) == cell]
        assert float(row["score"]) == pytest.approx(sum(own) / 2)
        assert float(row["score_low"]) < float(row["score"]) <= float(row["score_high"])
        assert float(row["latency_milliseconds"]) > 0
    assert "Every cell" in swept.folder().report.read_text(encoding="utf-8")


def test_the_classic_sweep_has_its_27_cells():
    spec = read_study_file(ROOT / "search_spaces/cracks-grid.toml")
    [space] = grid_spaces(list(spec.spaces.values()), spec.repeats)
    assert {(cell.conv_layers, cell.dense_layers, cell.layer_size) for cell in cells(space, {})} == {
        (conv, dense, size) for conv in (1, 2, 3) for dense in (0, 1, 2) for size in (32, 64, 128)
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning_rate = 0.02", "learning_rate = { min = 0.001, max = 0.1 }", "cannot try all of learning_rate"),
        ("conv_layers = [0, 1]\nlayer_size = [4, 8]", "", "needs a study file with lists"),
        ("epochs = 5", f"epochs = {list(range(1, 1300))}", "10,392 trainings, above the limit"),
    ],
    ids=["a range", "no list", "too many"],
)
def test_what_is_no_grid_is_refused(study, old, new, message):
    study.file.write_text(GRID.replace(old, new))
    with pytest.raises(bench.UserError, match=message):
        study.run()
