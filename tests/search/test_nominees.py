from types import SimpleNamespace

from bench.config.space import Range
from bench.families.cnn import CnnParams
from bench.families.pretrained import PretrainedParams
from bench.search.nominees import MOST_NOMINEES, Searched, carried, nominate
from tests.report.made_up import make_study

SUMMARY, TRIALS = make_study(trials=4)


def cnn(layers, **values):
    return CnnParams(conv_layers=layers, flip_averaging="horizontal", schedule="cool_down", **values)


def cut(depth, backbone="big"):
    return PretrainedParams(backbone=backbone, conv_layers=depth, head="ridge")


def searched(name, ranked, size=(100, 100), piloted=None, spaces=None):
    """The first three are its finalists."""
    trials = [TRIALS[0].changed(number=number, params=params) for number, params in enumerate(ranked)]
    ranking = [
        SUMMARY.best.changed(rank=at + 1, trial=at, params=params, status="finalist" if at < 3 else "screened")
        for at, params in enumerate(ranked)
    ]
    manifest = SimpleNamespace(data=SimpleNamespace(native_size=size), piloted=piloted or {}, spaces=spaces or {})
    return Searched(name, manifest, SUMMARY.changed(ranking=ranking), trials)


def test_winners_come_first_and_a_backbone_brings_no_further_variants():
    studies = [
        searched("a", [cut(8), cut(6), cut(4), cnn(2), cnn(3)]),
        searched("b", [cut(10), cut(8), cut(2, "small")]),
    ]
    nominees = nominate(studies)
    assert [one.params for one in nominees] == [cut(8), cut(10), cut(2, "small"), cnn(2)]
    assert (nominees[0].wins_in, nominees[0].leads_in) == (["a"], ["a", "b"])


def test_a_network_is_one_row_whatever_its_shape_and_flips_and_may_train_as_long_as_its_study_allows():
    wide = searched("a", [cnn(2, aspect_ratio=2, flips="all")], spaces={"cnn": {"epochs": Range(min=1, max=90)}})
    [nominee] = nominate([wide, searched("b", [cnn(2)])])
    assert (nominee.name, nominee.wins_in, nominee.params.epochs) == (cnn(2).architecture, ["a", "b"], 90)


def test_many_winners_of_one_backbone_leave_room_for_another_kind():
    nominees = nominate([searched(str(depth), [cut(depth), cnn(2)]) for depth in range(1, 15)])
    assert len(nominees) == MOST_NOMINEES and nominees[-1].params == cnn(2)


def test_a_carried_network_takes_the_shape_and_flips_of_its_dataset():
    home = cnn(2, aspect_ratio=2, flips="all")
    tall = searched("a", [cut(2)], (50, 100), piloted={"cnn": {"flips": "vertical"}})
    assert carried(home, tall) == cnn(2, aspect_ratio=0.5, flips="vertical")
    assert carried(cut(8), tall) == cut(8).changed(aspect_ratio=0.5)
    assert carried(home, searched("b", [cut(2), cnn(3, flips="horizontal")])) == cnn(2, flips="horizontal")
    assert carried(home, searched("stated square", [cut(2)], (50, 100), spaces={"cnn": {}})) == cnn(2)
