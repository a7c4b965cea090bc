import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.config.options import Options, parse_duration
from bench.config.params import CORE_PARAMETERS, Params
from bench.config.space import Range, widens
from bench.config.study_file import find_study_file, read_study_file
from bench.system.errors import UserError
from bench.system.locations import shipped_studies


def read(folder, text):
    file = folder / "mine.toml"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_study_file(file)


@pytest.mark.parametrize("name", ["cracks", "cracks-full", "cracks-demo", "bits", "digits", "default"])
def test_every_shipped_study_searches_the_five_core_parameters(name):
    assert set(CORE_PARAMETERS) <= set(read_study_file(shipped_studies()[name]).spaces["cnn"].searched)


def test_what_a_file_leaves_out_comes_from_the_default(tmp_path):
    spec = read(tmp_path, "[data]\npath = 'photos'\n[cnn]\nepochs = 7\nlearning_rate = { min = 1, max = 2 }")
    domains = spec.spaces["cnn"].domains
    assert domains["epochs"] == (7,)
    assert isinstance(domains["learning_rate"].min, float)
    assert domains["layer_size"] == read_study_file(shipped_studies()["default"]).spaces["cnn"].domains["layer_size"]
    assert spec.data.path == tmp_path / "photos"


def test_a_file_saved_by_notepad_reads_like_a_clean_one(tmp_path):
    text = 'description = "Béton"\n[cnn]\nepochs = 7\n'
    assert read(tmp_path, b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()) == read(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[cnn]\nlearning_rte = 0.1", "nearest valid key is 'learning_rate'"),
        ("[cn]\nepochs = 3", "nearest valid key is 'cnn'"),
        ("[aim]\nmetrik = 'f1'", "nearest valid key is 'metric'"),
        ("[cnn]\nepochs = { min = 3, mxa = 5 }", "nearest valid key is 'max'"),
        ("[cnn]\nepochs = { min = 9, max = 5 }", "min 9 above max 5"),
        ("[cnn]\nepochs = { min = 0, max = 5 }", "greater than or equal to 1"),
        ("[cnn]\ndropout = { min = 0, max = 0.5, log = true }", "min must be above 0"),
        ("[cnn]\nconv_layers = [1, 2.5]", "valid integer"),
        ("[cnn]\nlayer_size = []", "no choices"),
        ("[cnn]\nflips = { min = 1, max = 2 }", "not a range"),
        ("[cnn]\nflips = 'sideways'", "'horizontal'"),
        ("[cnn]\nstart = [{ epoch = 3 }]", "nearest valid key is 'epochs'"),
        ("[pretrained]\nbackbone = 'hf-hub:someone/model'", "backbone"),
        ("[[baseline]]\nconv_layer = 2", "nearest valid key is 'conv_layers'"),
        ("[cnn\n", "not valid TOML"),
        ('[data]\npath = "C:\\Users\\photos"', "single quotes"),
        ("description = 'é'".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named_in_one_line_with_its_file(tmp_path, text, expected):
    with pytest.raises(UserError) as error:
        read(tmp_path, text)
    assert "mine.toml" in str(error.value) and expected in str(error.value) and "\n" not in str(error.value)


def test_a_mistyped_study_name_gets_a_suggestion():
    with pytest.raises(UserError, match="did you mean 'cracks'"):
        find_study_file("craks")


scalars = st.one_of(st.integers(-3, 300), st.floats(-1, 5), st.booleans(), st.sampled_from(["max", "all", "", "x"]))
entries = st.one_of(
    scalars.map(json.dumps),
    st.lists(scalars, max_size=3).map(json.dumps),
    st.tuples(scalars, scalars, st.booleans()).map(
        lambda parts: "{{ min = {}, max = {}, log = {} }}".format(*map(json.dumps, parts))
    ),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(["cnn", "pretrained"]), st.sampled_from([*Params.all_fields(), "start"]), entries)
def test_any_file_is_either_refused_clearly_or_gives_valid_networks(tmp_path_factory, family, key, entry):
    try:
        space = read(tmp_path_factory.getbasetemp(), f"[{family}]\n{key} = {entry}").spaces[family]
    except UserError as error:
        assert "mine.toml" in str(error)
    else:
        assert Params.of(space.snap({})).family == family


@pytest.mark.parametrize(
    ("old", "new", "allowed"),
    [
        (Range(min=2, max=4), Range(min=1, max=9), True),
        ((3,), Range(min=1, max=9), True),
        (Range(min=2, max=4), Range(min=3, max=9), False),
        (Range(min=2, max=4), Range(min=1, max=9, log=True), False),
        ((8, 16), (8, 16, 32), False),
    ],
)
def test_only_a_range_may_widen(old, new, allowed):
    assert widens(old, new) == allowed


def test_times_take_units():
    assert [parse_duration(text) for text in ("120s", "5m", "2h", "90", 1.5, "1.5 min")] == [
        120,
        300,
        7200,
        90,
        1.5,
        90,
    ]
    for text in ("soon", "0s", "-5m", "5 days"):
        with pytest.raises(UserError, match="not a time"):
            parse_duration(text)


def test_the_command_in_a_report_is_quoted_and_has_no_credentials():
    options = Options(data="my photos; rm", baselines=False, tracking_uri="http://me:secret@127.0.0.1:5000")
    expected = "run-bench --data 'my photos; rm' --no-baselines --tracking-uri http://127.0.0.1:5000"
    assert options.command("run-bench") == expected
