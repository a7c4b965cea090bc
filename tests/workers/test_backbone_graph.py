"""On timm's miniature test networks, with random weights."""

from functools import cache

import numpy as np
import pytest
import timm
import torch

from bench.config.params import Extractor, Shape
from bench.families.backbones import Backbone, build_extractor
from bench.training.batches import as_images
from bench.workers.anatomy import dissect
from bench.workers.backbone_graph import BackboneGraph, runner

TRANSFORMER, CONVOLUTIONAL = "test_vit.r160_in1k", "test_efficientnet.r160_in1k"
SHAPE = Shape(96, 48)
GREY = np.random.default_rng(0).integers(0, 256, (3, *SHAPE, 1), np.uint8)


@cache
def weights(name):
    torch.manual_seed(0)
    return timm.create_model(name).state_dict()


def graph_of(name):
    return BackboneGraph(name, "made up", lambda: dict(weights(name)))


def features(graph, depths, pixels, exact):
    return runner(graph.cut(depths, exact), pixels.shape[1:])(pixels)


@pytest.mark.parametrize("name", [TRANSFORMER, CONVOLUTIONAL])
def test_one_pass_gives_what_each_cut_ships_and_counts_only_what_it_keeps(name):
    graph, extractors = graph_of(name), [Extractor(name, SHAPE, depth) for depth in (2, 4)]
    cuts = [build_extractor(extractor, dict(weights(name))) for extractor in extractors]
    counts = [sum(weight.numel() for weight in cut.parameters()) for cut in cuts]
    assert [graph.anatomy.parameters(extractor) for extractor in extractors] == counts and counts[0] < counts[1]
    expected = torch.cat([cut(as_images(torch.from_numpy(GREY))) for cut in cuts], dim=1).detach()
    assert np.allclose(features(graph, [2, 4], GREY, exact=True), expected, atol=1e-4)
    assert graph.precision == ("int8" if name == TRANSFORMER else "float32")


def test_int8_features_are_close_and_do_not_depend_on_the_batch():
    graph = graph_of(TRANSFORMER)
    assert graph.anatomy
    exact, quick = (features(graph, [6], GREY, exact) for exact in (True, False))
    assert 0 < np.linalg.norm(quick - exact) < 0.1 * np.linalg.norm(exact)
    assert np.array_equal(features(graph, [6], np.concatenate([0 * GREY, GREY[:1]]), exact=False)[-1], quick[0])


def test_a_machine_converts_a_backbone_once():
    anatomy = graph_of(CONVOLUTIONAL).anatomy
    assert (
        anatomy and BackboneGraph(CONVOLUTIONAL, "made up", lambda: pytest.fail("converted again")).anatomy == anatomy
    )


def test_a_graph_that_disagrees_with_torch_is_not_used(monkeypatch):
    monkeypatch.setattr(
        "bench.workers.backbone_graph.as_images", lambda pixels: as_images(pixels) + 50 * torch.jit.is_tracing()
    )
    assert BackboneGraph(TRANSFORMER, "another", lambda: dict(weights(TRANSFORMER))).anatomy is None


def test_a_backbone_that_will_not_be_cut_is_used_whole(monkeypatch):
    backbone = Backbone(CONVOLUTIONAL, SHAPE, None)
    monkeypatch.setattr(type(backbone.model), "prune_intermediate_layers", lambda self: None)
    assert dissect(CONVOLUTIONAL, backbone, torch.zeros(1, 3, *SHAPE))[0].cuts.keys() == {0}
