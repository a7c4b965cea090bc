import copy

import pytest
import torch

from bench.families import one_dnn
from bench.families.cnn import CnnParams
from tests.families.test_networks import build

pytestmark = pytest.mark.skipif(not one_dnn.IS_AVAILABLE, reason="oneDNN is used on x86 only")


@pytest.mark.parametrize("side", [28, 33])
@pytest.mark.parametrize("shape", [{"padding": "valid"}, {"normalisation": "batch", "convs_per_layer": 2}])
def test_outputs_gradients_and_statistics_are_torchs_own(monkeypatch, shape, side):
    torch.manual_seed(0)
    quick = build(CnnParams(conv_layers=4, layer_size=24, image_size=side, **shape), 3, 2)
    plain, images, results = copy.deepcopy(quick), 255 * torch.rand(6, 3, side, side), []
    for network, threshold in ((quick, 0), (plain, 10**12)):
        monkeypatch.setattr(one_dnn, "MIN_ACTIVATIONS", threshold)
        logits = network(images)
        logits.square().sum().backward()
        assert ("ToDense" in network.body(images).grad_fn.name()) == (network is quick)
        gradients = [parameter.grad for parameter in network.parameters()]
        with torch.no_grad():
            results.append([logits, *gradients, *network.buffers(), network.eval()(images)])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_a_linear_layer_gives_torchs_own_product():
    layer, values = one_dnn.Linear(20, 7), torch.rand(3, 5, 20)
    with torch.no_grad():
        torch.testing.assert_close(layer(values), values @ layer.weight.T + layer.bias)
