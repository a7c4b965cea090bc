import io
import re

import numpy as np
import pytest
from rich.console import Console

from bench.config.spec import AimSpec
from bench.families.cnn import CnnParams
from bench.families.pretrained import PretrainedParams
from bench.report.comparison import Comparison
from bench.report.frames import cells_frame, standings_frame
from bench.search.nominees import general_name, group_of
from bench.store.outcome import Images
from bench.store.suite import Attempt, Nominee, SuiteRecord, TableColumn
from tests.report.made_up import BACKBONES, latency, make_study

IMAGES = 1200
LABELS = np.arange(IMAGES) % 2
ENTRANTS = [
    PretrainedParams(backbone=BACKBONES[0], conv_layers=8, head="ridge"),
    CnnParams(conv_layers=2, epochs=40),
    PretrainedParams(backbone=BACKBONES[0], conv_layers=4, head="ridge"),
]
DEEP, CNN, SHALLOW = (params.architecture for params in ENTRANTS)
SUMMARY = make_study(trials=12)[0]


def attempt(params, errors):
    """So many errors in 100, evenly over the folds and classes; or the name of a gap."""
    if isinstance(errors, str):
        return Attempt(params=params, gap=errors, reason="its reason")
    answers = np.where(np.arange(IMAGES) // 12 < errors, 1 - LABELS, LABELS)
    return Attempt(params=params, latency=latency(20 if params.extractor else 1), answers=[answers.tolist()])


def suite(**errors):
    """By dataset, those of each entrant. All lead in the first dataset, and the first wins everywhere."""
    home = [next(iter(errors))]
    images = Images(labels=LABELS.tolist(), groups=range(IMAGES), folds=[(np.arange(IMAGES) // 2 % 3).tolist()])
    terms = {"data": SUMMARY.data, "aim": AimSpec(metric="accuracy"), "images": images, "device": "CPU", "basis": ""}
    record = SuiteRecord(
        command="run-bench",
        nominated_from=dict.fromkeys(errors, SUMMARY.run.finished),
        nominees=[
            Nominee(
                name=general_name(one), group=group_of(one), params=one, leads_in=home, wins_in=[*errors] * (not at)
            )
            for at, one in enumerate(ENTRANTS)
        ],
        columns=[
            TableColumn(
                studies=[name],
                attempts=map(attempt, ENTRANTS, own, strict=True),
                core_seconds=9,
                allowance=2,
                uses_clock=True,
                **terms,
            )
            for name, own in errors.items()
        ],
    )
    return dict.fromkeys(errors, SUMMARY), record


def compared(**errors):
    return Comparison.of_suite(*suite(**errors))


def printed(comparison, width=120):
    console = Console(file=io.StringIO(), width=width)
    comparison.print(console, "comparison.html")
    return console.file.getvalue()


def test_the_headline_names_the_least_mean_regret_and_its_cost_on_each_dataset():
    comparison = compared(walls=(2, 30, 20), soil=(5, 3, 25), bits=(1, 20, 15))
    assert comparison.headline.startswith(
        f"Standardise on '{DEEP}'. Against the best architecture measured on each dataset, it costs nothing on walls "
        "and bits, and 2.00 points on soil. The intervals allow up to "
    )
    ranking = standings_frame(comparison.verdict)
    assert ranking.architecture.tolist() == [DEEP, CNN, SHALLOW]
    assert ranking.mean_regret.tolist() == pytest.approx([0.02 / 3, 0.47 / 3, 0.54 / 3])
    assert ranking.mean_rank.tolist() == pytest.approx([4 / 3, 7 / 3, 7 / 3])
    assert "these 3 datasets only, which says little about a new one" in " ".join(comparison.findings)


def test_a_near_equal_is_not_separable_and_its_speed_is_offered():
    close = compared(walls=(5, 5, 30), soil=(5, 5.3, 30))
    assert close.headline.startswith(f"Standardise on '{DEEP}', though it is not separable from 1 of the 2 others.")
    assert f"'{CNN}' is 20 times as fast (1 ms against 20 ms), and 0.50 points behind" in " ".join(close.findings)
    # Of equals, the quickest.
    assert compared(walls=(5, 5, 5), soil=(5, 5, 5)).headline.startswith(f"If you must standardise now, take '{CNN}'")


def test_only_datasets_that_did_not_choose_the_pick_speak_for_new_ones():
    def finding(count):
        return " ".join(compared(**{f"set{number}": (2, 9, 20) for number in range(count)}).findings)

    assert "at least 6 datasets that had no part in choosing it, and here there are 5" in finding(6)
    assert "it is shown to beat each on most of them" in finding(7)


def test_a_gap_is_shown_and_keeps_its_row_out_of_the_means():
    comparison = compared(walls=(1, 9, "over_limits"), soil=("failed", 4, "no_time"))
    assert comparison.headline.startswith(f"'{CNN}' is the only architecture that was measured on every dataset.")
    assert "8.00 points on walls" in comparison.headline
    assert f"On soil, '{DEEP}' failed: its reason." in comparison.findings
    assert re.search(r"over limits +did not fit", printed(comparison))
    cells = cells_frame(comparison.verdict)
    assert cells.score.isna().tolist() == (cells.state != "measured").tolist() and cells.score.isna().sum() == 3
    assert standings_frame(comparison.verdict).mean_regret.notna().tolist() == [True, False, False]


def test_without_a_whole_row_or_with_a_dataset_missing_nothing_is_recommended():
    assert "none to standardise on" in compared(walls=(1, "failed", 3), soil=("failed", 2, "failed")).headline
    assert "none to standardise on" in compared(walls=["no_time"] * 3, soil=["no_time"] * 3).page()
    assert compared(walls=(1, 9, 20), soil=["no_time"] * 3).headline.startswith("Only 1 of the 2 studies'")
    summaries, record = suite(walls=(1, 9, 20), soil=(1, 9, 20))
    stopped = Comparison.of_suite(summaries, record.changed(columns=record.columns[:1], nominated_from={}))
    assert "Standardise" not in stopped.headline
    assert "interrupted before it measured soil" in stopped.findings[0] and "older than" in stopped.findings[1]


def test_variants_of_a_backbone_stand_together_and_home_cells_are_marked():
    matrix = compared(walls=(2, 9, 20), soil=(2, 9, 20)).matrix
    assert [[line.variant for line in lines] for lines in matrix.groups.values()] == [
        ["depth 8 ridge 64px", "depth 4 ridge 64px"],
        [CNN],
    ]
    assert [[square.detail for square in line.squares] for line in matrix.lines[:2]] == [
        ["98.00%*", "98.00%*"],
        ["91.00%†", "91.00%"],
    ]


def test_names_stay_text_and_many_datasets_fit_a_terminal():
    names = ["<b>[red]&#", *(f"set{number}" for number in range(5))]
    comparison = compared(**dict.fromkeys(names, (2, 9, 20)))
    page, text = comparison.page(), printed(comparison, 80)
    assert names[0] not in page and 'href="%3Cb%3E%5Bred%5D%26%23/report.html"' in page
    assert text.count("Architectures by datasets") == 2 and names[0] in text and "…" not in text


def test_unrelated_studies_say_what_was_never_tried_and_share_scores_only_on_one_test_set():
    other = SUMMARY.changed(ranking=[SUMMARY.best.changed(params=ENTRANTS[1], architecture=CNN)])
    summaries, score = {"walls": SUMMARY, "soil": other}, "98.50%"
    apart = Comparison.of_unrelated(summaries, {"walls": "these", "soil": "those"})
    assert "do not show which architecture to standardise on" in apart.headline
    assert f"The winner of walls, '{SUMMARY.best.architecture}', was never tried in soil." in apart.findings
    assert "never tried" in printed(apart) and score not in printed(apart) + apart.page()
    together = printed(Comparison.of_unrelated(summaries, dict.fromkeys(summaries, "these")))
    assert together.count(score) == 2 and "cannot be compared" not in together
