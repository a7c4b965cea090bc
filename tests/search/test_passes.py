"""Which features are bought next. Here an image's cost and latency are its depth times its area over 100²."""

from types import SimpleNamespace

import numpy as np
import pytest

from bench.config.params import Extractor, Shape
from bench.config.space import Space
from bench.config.spec import AimSpec
from bench.search.passes import Passes

SPACE = Space("pretrained", {"conv_layers": (2, 4, 12), "image_size": (100, 180, 200, 224, 300, 400)})


def cost(extractor):
    return extractor.depth * (extractor.shape.side / 100) ** 2


def passes(native=1000, trials=None, **limits):
    features = SimpleNamespace(
        probes={"net": SimpleNamespace(anatomy=SimpleNamespace(cuts=range(6)))},
        seconds=lambda extractor, rows: cost(extractor),
        latency_seconds=lambda extractor: cost(extractor) / 1000,
        parameters=lambda extractor: 1e6 * extractor.depth,
        width=lambda extractor: 10,
    )
    rows, data = np.arange(5), SimpleNamespace(classes="ab", native_size=(native, native))
    subsets = SimpleNamespace(search=rows, all_but_test=rows, sample=lambda rows, _: rows, dataset=data)
    budget = SimpleNamespace(trials=trials)
    costs = SimpleNamespace(features=features, subsets=subsets, data=data, budget=budget, test_features=lambda _: 0)
    made = Passes(costs, AimSpec(**limits), SPACE)
    made.learn("net")
    return made


def at(depth, size):
    return Extractor("net", Shape(size, size), depth)


def test_the_first_look_is_as_deep_as_the_limits_allow_and_judges_every_depth_on_the_way():
    assert passes().first_looks("net") == [at(5, 100), at(5, 180)]
    assert passes(max_size_mb=17).first_looks("net") == [at(4, 100), at(4, 180)]
    assert passes(max_latency_ms=3).first_looks("net") == [at(2, 100)]
    assert passes().along(at(5, 200)) == [at(5, 200), at(4, 200), at(2, 200)]
    assert passes(trials=16).along(at(5, 200)) == [at(5, 200), at(4, 200)]


def test_a_leader_gets_the_largest_usual_size_that_fits_and_a_step_deeper_if_it_may():
    losses = {at(2, 100): 0.3, at(4, 100): 0.4}
    assert [passes().larger(at(2, 100), losses, allowance, True) for allowance in (999, 17, 9, 6)] == [
        at(4, 224),
        at(4, 200),
        at(2, 200),
        None,
    ]
    assert passes(max_latency_ms=11).larger(at(2, 100), losses, 999, True) == at(2, 224)


@pytest.mark.parametrize(("loss", "native", "larger"), [(0.2, 1000, at(5, 300)), (0.4, 1000, None), (0.2, 256, None)])
def test_images_grow_past_the_usual_only_while_that_helps_and_they_have_the_detail(loss, native, larger):
    assert passes(native).larger(at(5, 224), {at(5, 100): 0.3, at(5, 224): loss}, 999, True) == larger
