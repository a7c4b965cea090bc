import numpy as np
import pytest
from sklearn.metrics import log_loss

from bench.stats.calibration import calibrate, decide, softmax


@pytest.mark.parametrize("overconfidence", [0.2, 1, 8])
def test_the_temperature_undoes_over_and_underconfidence(overconfidence):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (20_000, 4))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    temperature, loss = calibrate(logits * overconfidence, labels)
    assert temperature == pytest.approx(overconfidence, rel=0.03)
    assert loss == pytest.approx(log_loss(labels, softmax(logits)), abs=0.002)


def test_of_two_perfect_networks_the_one_with_no_close_call_has_the_lower_loss():
    labels = np.arange(200) % 2
    even = 4.0 * np.eye(2)[labels]
    close = even * np.where(np.arange(200) < 3, 0.05, 1)[:, None]
    assert 0 < calibrate(even, labels)[1] < calibrate(close, labels)[1]


def test_a_balanced_loss_does_not_reward_ignoring_a_rare_class():
    labels = np.repeat([0, 1], [950, 50])
    ignoring = np.tile([3.0, 0.0], (1000, 1))
    assert calibrate(ignoring, labels, balance=0)[1] < 0.21
    assert calibrate(ignoring, labels, balance=1)[1] == pytest.approx(np.log(2), abs=0.001)


def test_a_threshold_overrules_the_likeliest_class():
    probabilities = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]])
    assert decide(probabilities, 1, None).tolist() == [0, 1]
    assert decide(probabilities, 1, 0.2).tolist() == [1, 1]
    assert decide(probabilities, 1, 0.9).tolist() == [0, 2]
