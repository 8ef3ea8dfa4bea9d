import pandas as pd
import pytest

from mscgl.base.configuration import resolve
from mscgl.graphs.folders.labels import tidy_labels
from mscgl.graphs.folders.settings import DataSettings
from mscgl.graphs.tables import TEXT


def tidy(labels, *settings):
    notes = []
    resolved = resolve(DataSettings, {"default": {}}, overrides=settings)
    return tidy_labels(pd.Series(labels, dtype=TEXT), resolved, notes).tolist(), "\n".join(notes)


@pytest.mark.parametrize("near", ["SciFi", "sci fi.", "ｓｃｉ ｆｉ"])
def test_labels_that_are_nearly_the_same_are_named_and_merged_on_request(near):
    labels = ["sci fi", "sci fi", near, "007", "7", "C", "C#", "C++"]
    kept, notes = tidy(labels)
    assert kept == labels
    assert f"separate classes: {' / '.join(map(repr, sorted(['sci fi', near])))};" in notes
    assert tidy(labels, "merge_similar_labels=true")[0] == ["sci fi"] * 3 + labels[3:]


@pytest.mark.parametrize(
    ("plain", "other"),
    [("Toy", "Toy "), ("310", "310.0"), ("310", "310,00"), ("Café", "Cafe\u0301"), ("a b", "\u200ba\u00a0b")],
)
def test_spellings_that_cannot_differ_in_meaning_are_one_class(plain, other):
    labels, notes = tidy([other, other, plain, "1.0", "1.5", " "])
    assert labels == [plain] * 3 + ["1.0", "1.5", ""]
    assert "read as one class" in notes


def test_errors_and_nulls_are_no_label():
    marks, classes = (
        ["#N/A", "#N/A", " #REF!", "#DIV/0!", "#NV", "NULL", "\\N", "nan"],
        ["NA", "None", "#SALE!"],
    )
    labels, notes = tidy(marks + classes)
    assert labels == [""] * 8 + classes
    assert "no label, for 8 nodes" in notes


def test_minus_one_is_a_class_until_the_user_says_otherwise():
    assert tidy(["0", "1", "-1"]) == (
        ["0", "1", "-1"],
        "'-1' is read as a class; if it means no label, set data.no_label=-1",
    )
    assert tidy(["0", "1", "-1", "-1.0"], "no_label=-1")[0] == ["0", "1", "", ""]
    assert tidy(["0", "1", "-1", "tbd"], "no_label=[-1,tbd]")[0] == ["0", "1", "", ""]
    assert tidy(["1", "-1"]) == (["1", "-1"], "")
