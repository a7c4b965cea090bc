import numpy as np
import pytest
from sklearn.linear_model import Ridge

from bench.stats.calibration import calibrate, image_weights
from bench.stats.ridge import fit_ridge


def clusters(images, width):
    random = np.random.default_rng(0)
    labels = random.choice(3, images, p=[0.6, 0.3, 0.1])
    return (random.normal(size=(3, width))[labels] + 3 * random.normal(size=(images, width))).astype(np.float32), labels


@pytest.mark.parametrize("width", [6, 200])
@pytest.mark.parametrize("groups", [np.arange(60), np.repeat([9, 4, 7, 1, 3, 8], [1, 2, 2, 5, 20, 30])])
def test_left_out_logits_are_those_of_fitting_again_without_the_group(width, groups):
    features, labels = clusters(60, width)
    ridge, weights = fit_ridge(features, labels, groups, 3, balance=0.5), image_weights(labels, 0.5)

    def predicted(kept, wanted):
        fitted = Ridge(ridge.penalty).fit(features[kept].astype(float), np.eye(3)[labels[kept]], weights[kept])
        return fitted.predict(features[wanted])

    again = np.zeros((60, 3))
    for group in set(groups):
        again[groups == group] = predicted(groups != group, groups == group)
    temperature, _ = calibrate(again, labels, 0.5)
    assert np.allclose(ridge.left_out * temperature, again, atol=0.02)
    shipped = (features @ ridge.weight.T + ridge.bias) * temperature
    assert np.allclose(shipped, predicted(slice(None), slice(None)), atol=0.02)


def test_copies_flatter_a_fit_unless_they_are_left_out_together():
    features, _ = clusters(50, 200)
    labels = np.random.default_rng(1).integers(0, 2, 50)
    twice = np.tile(features, (2, 1)), np.tile(labels, 2)
    apart, together = (
        np.mean(fit_ridge(*twice, groups, 2, 0).left_out.argmax(axis=1) == twice[1])
        for groups in (np.arange(100), np.arange(100) % 50)
    )
    assert apart > 0.95 and together < 0.7


def test_features_that_never_vary_give_the_commonest_class():
    labels = np.repeat([0, 1], [3, 7])
    ridge = fit_ridge(np.ones((10, 4), np.float32), labels, np.arange(10), 2, 0)
    assert (ridge.weight.sum(axis=1) + ridge.bias).argmax() == 1 and np.isfinite(ridge.left_out).all()
