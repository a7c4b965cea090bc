import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.config.params import Blueprint, Extractor, Shape
from bench.config.study_file import read_study_file
from bench.families.backbones import build_extractor
from bench.families.cnn import Cnn, CnnParams
from bench.families.pretrained import PretrainedParams
from bench.system.locations import shipped_studies
from tests.networks import build_network


def blueprint(params, channels, classes):
    return Blueprint(params=params, channels=channels, classes=classes, mean=[99] * channels, deviation=[50] * channels)


def build(*arguments):
    return build_network(blueprint(*arguments))


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("study", "channels", "classes", "published"),
    [
        ("cracks-full", 3, 2, 25_715_234),
        ("cracks", 3, 2, 233_218),
        ("bits", 3, 3, 15_784_003),
        ("digits", 1, 10, 569_226),
    ],
)
def test_each_recipe_has_its_published_parameter_count(study, channels, classes, published):
    [recipe] = read_study_file(shipped_studies()[study]).baselines
    assert count(build(recipe.params, channels, classes)) == published


shapes = st.builds(
    CnnParams,
    conv_layers=st.integers(0, 7),
    dense_layers=st.integers(0, 3),
    layer_size=st.integers(1, 6),
    image_size=st.integers(4, 37),
    convs_per_layer=st.integers(1, 3),
    width_growth=st.sampled_from([0.5, 1, 1.5]),
    dense_growth=st.sampled_from([0.1, 1]),
    padding=st.sampled_from(["same", "valid"]),
    normalisation=st.sampled_from(["none", "batch"]),
    pooling_head=st.sampled_from(["flatten", "max", "average"]),
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(shapes, st.sampled_from([1, 3]), st.integers(2, 5))
def test_every_network_builds_trains_and_has_its_predicted_size(params, channels, classes):
    network = build(params, channels, classes)
    logits = network(255 * torch.rand(2, channels, params.image_size, params.image_size))
    logits.sum().backward()
    assert logits.shape == (2, classes) and logits.isfinite().all()
    assert count(network) == Cnn().size(blueprint(params, channels, classes), 0).parameters


@pytest.mark.parametrize("backbone", ["mobilenetv3_small_100.lamb_in1k", "vit_small_patch14_dinov2.lvd142m"])
def test_a_backbone_takes_grey_images_and_gives_a_map(backbone):
    network = build(PretrainedParams(backbone=backbone, image_size=56, dense_layers=1), 1, 3)
    images = 255 * torch.rand(2, 1, 56, 56)
    assert network(images).shape == (2, 3)
    assert network.body(images).dim() == 4


def test_features_end_with_the_mean_and_spread_of_middle_stages():
    extractor = build_extractor(Extractor("resnet18.a1_in1k", Shape(64, 64)))
    images, resnet, seen = 255 * torch.rand(2, 3, 64, 64), extractor.body.model, []
    for stage in (resnet.layer2, resnet.layer3, resnet.layer4):
        stage.register_forward_hook(lambda _, __, maps: seen.append(maps.flatten(2)))
    features = extractor(images)
    *middles, last = seen
    textures = [part for maps in middles for part in (maps.mean(dim=2), maps.std(dim=2, correction=0))]
    assert torch.allclose(features, torch.cat([last.mean(dim=2), *textures], dim=1), atol=2e-3)


def test_a_stage_without_spread_can_be_fine_tuned():
    extractor = build_extractor(Extractor("resnet18.a1_in1k", Shape(16, 16)))
    extractor(255 * torch.rand(2, 3, 16, 16)).sum().backward()
    assert extractor.body.model.conv1.weight.grad.isfinite().all()


def test_training_settings_are_no_part_of_an_architecture():
    plain = CnnParams(conv_layers=2)
    assert plain.architecture == CnnParams(conv_layers=2, epochs=3, learning_rate=0.1, flips="all").architecture
    changes = {"conv_layers": 3, "dense_layers": 1, "layer_size": 8, "image_size": 32, "pooling_head": "max"}
    names = {plain.model_copy(update={name: value}).architecture for name, value in changes.items()}
    assert len(names - {plain.architecture}) == len(changes)


def test_a_committee_averages_its_members_and_comes_apart_again():
    params, family = CnnParams(conv_layers=2, image_size=12, aspect_ratio=2, normalisation="batch"), Cnn()
    members, images = [build(params, 3, 4).eval() for _ in range(2)], 255 * torch.rand(5, 3, *params.shape)
    saved, both = list(map(family.builder().save, members)), family.committee(params, 2)
    committee = build(both, 3, 4).eval()
    committee.load_state_dict(safetensors.torch.load(family.joined(saved)))
    assert torch.allclose(committee(images), (members[0](images) + members[1](images)) / 2, atol=1e-6)
    assert count(committee) == family.size(blueprint(both, 3, 4), 0).parameters
    members[0].load_state_dict(safetensors.torch.load(family.separated(both, family.joined(saved))[1]))
    assert torch.equal(members[0](images), members[1](images))
