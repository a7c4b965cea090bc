import numpy as np
import pytest
import torch
from torch import nn

from bench.config.study_file import find_study_file, read_study_file
from bench.families.cnn import Cnn, CnnParams
from bench.training.augment import augment
from bench.training.device import Device
from bench.training.symmetry import kept_when_flipped
from bench.training.task import Rows, Task


class TopRow(nn.Module):
    """Its logits are the two channels of the top left pixel."""

    def forward(self, images):
        return images[:, :, 0, 0]


def kept(repeats):
    """The top left misleads on one image in ten, and the top right on two. The bottom row is blank."""
    labels = np.arange(20) % 2
    pixels = np.zeros((20, 2, 2, 2), np.uint8)
    for column, misleading in enumerate((2, 4)):
        pixels[np.arange(20), 0, column, labels ^ (np.arange(20) < misleading)] = 2
    rows = Rows(np.tile(np.arange(20), repeats), np.tile(labels, repeats))
    logits, task = pixels[rows.rows, 0, 0].astype(np.float32), Task(train=rows, validation=rows, seed=0)
    return kept_when_flipped(TopRow(), logits, pixels, task, Device.choose("cpu", "float32"))


def test_few_images_get_the_benefit_of_the_doubt_but_a_ruinous_flip_does_not():
    few, many = kept(1), kept(500)
    # The gains are log 2 less the entropies of 0.1 and 0.2.
    assert many["horizontal"] == pytest.approx(0.193 / 0.368, abs=0.02) and many["all"] == pytest.approx(1)
    assert few["horizontal"] > many["horizontal"] + 0.1 and few["both"] < 0.3


def test_turning_an_oblong_image_keeps_a_disc_round():
    rows, columns = torch.meshgrid(torch.arange(120) - 59.5, torch.arange(40) - 19.5, indexing="ij")
    disc = (rows**2 + columns**2 < 15**2).float().expand(16, 1, -1, -1)
    assert (augment(disc, CnnParams(rotation=90)) - disc).abs().sum() < 0.1 * disc.sum()


@pytest.mark.parametrize(
    ("kept", "flips"),
    [((1, 1, 1), "all"), ((1, 0.5, 1), "horizontal"), ((0.3, 1, 1), "vertical"), ((0.3, 0.3, 1), "none")],
)
def test_a_pilot_allows_each_harmless_flip(kept, flips):
    space = read_study_file(find_study_file(None)).spaces["cnn"]
    assert Cnn().settled_by(space, [dict(zip(("horizontal", "both", "all"), kept, strict=True))]) == {"flips": flips}
