import numpy as np
import pytest
from scipy.stats import kruskal, rankdata

from bench.report.effects import edge_hint, parameter_effects, share_explained
from tests.report.made_up import make_study


def test_the_parameter_that_decides_the_loss_is_the_important_one():
    summary, trials = make_study(trials=200)
    effects = {one.family: one for one in parameter_effects(summary, trials[:-1])}
    for family in effects.values():
        first, *others = family.importance
        assert first == "learning_rate"
        assert family.importance[first] > 0.5
        assert all(family.importance[name] < 0.15 for name in others)
    assert "conv_layers" in effects["cnn"].importance
    assert "conv_layers" not in effects["pretrained"].importance


def test_the_share_agrees_with_the_kruskal_wallis_statistic():
    random = np.random.default_rng(0)
    values = random.integers(4, size=60)
    losses = values + random.normal(size=60)
    statistic = kruskal(*(losses[values == value] for value in range(4))).statistic
    assert share_explained(values, rankdata(losses)) == pytest.approx((statistic - 3) / (60 - 4))


def test_chance_is_taken_off():
    random = np.random.default_rng(0)
    shares = [share_explained(random.integers(5, size=15), np.arange(15.0)) for _ in range(200)]
    assert np.median(shares) == 0


@pytest.mark.parametrize(
    ("name", "value", "allowed", "end"),
    [
        ("epochs", 12, [2, 12], "top"),
        ("layer_size", 8, [8, 16, 32], "bottom"),
        ("learning_rate", 0.00012, [1e-4, 0.1], "bottom"),
        ("learning_rate", 0.003, [1e-4, 0.1], None),
        ("dense_layers", 0, [0, 2], None),
        ("epochs", 40, [2, 12], None),
        ("epochs", 5, [5], None),
    ],
)
def test_an_edge_is_hinted_at_only_where_the_range_could_grow(name, value, allowed, end):
    hint = edge_hint(name, value, allowed)
    assert f"at the {end}" in hint if end else hint == ""
