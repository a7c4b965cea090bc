import codecs
import csv

import pytest

from bench.system.spreadsheet import write_csv


def read(path, encoding="utf-8"):
    with path.open(newline="", encoding=encoding) as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", "\rx", "  =1", "-1\n=1"])
def test_text_never_becomes_a_formula(tmp_path, text):
    write_csv(tmp_path / "t.csv", [text], [[text]])
    assert read(tmp_path / "t.csv") == [{f"'{text}": f"'{text}"}]


def test_numbers_and_plain_text_are_unchanged(tmp_path):
    write_csv(tmp_path / "t.csv", ["path", "change", "label", "gap"], [['a, "b"\nc', -1e-05, "-1", None]])
    assert read(tmp_path / "t.csv") == [{"path": 'a, "b"\nc', "change": "-1e-05", "label": "-1", "gap": ""}]


def test_text_beyond_ascii_is_marked_for_excel(tmp_path):
    write_csv(tmp_path / "t.csv", ["path"], [["裂缝.jpg"], ["undecodable\udcff.jpg"]])
    assert (tmp_path / "t.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert read(tmp_path / "t.csv", "utf-8-sig") == [{"path": "裂缝.jpg"}, {"path": "undecodable\\udcff.jpg"}]
