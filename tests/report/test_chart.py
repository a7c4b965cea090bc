import operator

import pytest

from bench.report.chart import MOST_TICKS, Axis, Point, Scale, Series, chart, staircase


@pytest.mark.parametrize(
    ("scale", "values"),
    [
        ("log", [0, 30]),
        ("log", [0.031, 0.034]),
        ("log", [0.5]),
        ("log", [1e-3, 1e30]),
        ("share", [1.0]),
        ("share", [0.9991, 1.0]),
        ("share", [0, 1]),
        ("count", [1]),
        ("count", [0, 1]),
        ("count", [0, 5000]),
    ],
)
def test_an_axis_holds_its_values_and_has_a_few_distinct_ticks(scale, values):
    fitted = Scale(Axis("", scale), values)
    places, labels = zip(*fitted.ticks(), strict=True)
    assert all(0 < fitted.place(value) < 100 for value in values)
    assert all(0 <= place <= 100 for place in places)
    assert 2 <= len(set(labels)) == len(labels) <= MOST_TICKS + 1
    assert max(map(len, labels)) <= 8


def test_the_pareto_front_skips_what_is_slower_and_no_better():
    points = [Point(3, 0.9), Point(1, 0.8), Point(2, 0.7), Point(4, 0.9)]
    assert staircase(points, operator.gt, until=4) == [Point(1, 0.8), Point(3, 0.8), Point(3, 0.9), Point(4, 0.9)]


def test_labels_that_would_overlap_are_joined():
    points = [Point(1, 0.9, "1"), Point(100, 0.5, "2"), Point(1.01, 0.9, "3")]
    drawn = chart("", Axis(""), Axis(""), [Series("", "", "dots", points)])
    assert [point.label for point in drawn.series[0].points] == ["1, 3", "2", ""]


@pytest.mark.parametrize(
    ("scale", "tried", "shown"),
    [("log", (8, 16, 24, 32), "8 16 24 32"), ("linear", (0, 1), "0 1"), ("log", (1, 99, 100, 101), "1 101")],
)
def test_ticks_stand_on_the_values_tried_as_far_as_there_is_room(scale, tried, shown):
    assert " ".join(text for _, text in Scale(Axis("", scale, tried), tried).ticks()) == shown
