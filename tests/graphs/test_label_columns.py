"""Label columns that hold something else than one class a row."""

import numpy as np
import pandas as pd
import pytest

import mscgl
from mscgl.base.errors import InputError
from mscgl.graphs.folders.reading import DataSettings, read_stream
from tests.commands.cli import command
from tests.graphs.test_exports import CLEAN, MUGS, SAMPLES, Result

RANDOM = np.random.default_rng(0)
LONG_TAIL = RANDOM.permutation(900)[RANDOM.zipf(1.4, 1500) % 900]


def table_of(labels):
    return pd.DataFrame({"sku": range(len(labels)), "title": "Mug", "kind": labels})


@pytest.mark.parametrize(
    "labels",
    [
        RANDOM.normal(-3, 2, 1100).round(2),
        RANDOM.normal(15, 8, 9000).round(1),
        RANDOM.lognormal(12, 0.4, 1400).round(-2),
        RANDOM.lognormal(5, 1, 6000).round(),
        RANDOM.lognormal(1, 1, 20_000).round(2),
        RANDOM.integers(100_000, 999_999, 60),
        [f"{price:.2f} €".replace(".", ",") for price in RANDOM.lognormal(2, 1, 30)],
    ],
)
def test_measurements_are_refused_as_classes(tmp_path, labels):
    with pytest.raises(InputError, match="look like measurements"):
        Result(table_of(labels), tmp_path)


@pytest.mark.parametrize(
    "labels",
    [
        LONG_TAIL,
        LONG_TAIL * 37,
        10_000_000 + 13 * RANDOM.integers(400, size=600),
        [f"{code * 7:04}" for code in RANDOM.integers(400, size=600)],
        [f"{1000 + code * 7}.{10 + code % 80}" for code in LONG_TAIL],
        np.repeat(np.arange(200), 2),
        np.repeat(np.arange(1, 11) / 2, 4),
        ["[0, 10]", "(10, 20]"] * 4,
    ],
)
def test_codes_and_ranges_are_classes(tmp_path, labels):
    assert len(Result(table_of(labels), tmp_path).task.classes) == len(set(labels))


def test_a_folder_of_measurements_is_refused_unless_the_user_insists_or_it_was_learned(tmp_path):
    table = table_of(np.repeat(np.arange(12) * 1.37, 2))
    folder = Result(table, tmp_path, settings=["data.numeric_classes=true"]).task.folder
    assert len(mscgl.check(folder, quiet=True)[0].split.classes) == 12
    (folder / ".imported").unlink()
    with pytest.raises(InputError, match=r"data\.numeric_classes=true"):
        mscgl.check(folder)
    assert len(read_stream(folder, DataSettings(), 0, {"table": DataSettings()})) == 1


@pytest.mark.parametrize("option", ["id", "image", "edges"])
def test_an_option_for_one_column_is_not_repeated(tmp_path, capsys, option):
    table = SAMPLES / "frame-index/a.csv"
    assert command("import", "table", table, f"--out={tmp_path}", f"--{option}=a", f"--{option}=b") == 2
    assert f"--{option} can be given once, and was given 'a', 'b'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("labels-in-lists/c.json", {"id": None, "label": "annotations", "text": "data"}),
        ("fasttext-lines/a.txt", {"id": None, "label": "1", "text": "2"}),
        ("fasttext-lines/a.txt", {"id": None, "label": None, "text": ()}),
    ],
)
def test_other_tools_layouts_give_their_labels_and_texts(tmp_path, name, options):
    result = Result(SAMPLES / name, tmp_path, **options)
    assert (result.task.classes, result.nodes["text"].iloc[0]) == (MUGS, "Blue stoneware mug")


def test_lines_with_no_separator_are_named(tmp_path):
    (tmp_path / "a.txt").write_text("Mugs Blue mug\nLamps Brass lamp\n")
    with pytest.raises(InputError, match="need commas, semicolons, tabs"):
        Result(tmp_path / "a.txt", tmp_path, id=None, label="1", text="2")


def test_several_labels_in_a_cell_are_refused(tmp_path):
    with pytest.raises(InputError, match="are lists or objects"):
        Result(table_of([["Mugs"], ["Lamps"]] * 4 + [["Mugs", "Lamps"]]), tmp_path)


def test_false_among_texts_is_an_empty_cell(tmp_path):
    result = Result(SAMPLES / "false-for-empty/a.xlsx", tmp_path, text=["title", "details"], link_by="brand")
    assert (result.task.nodes, result.task.edges, result.task.classes) == (12, 2, MUGS)
    assert not result.nodes["text"].str.contains("False").any()
    assert "False in 'kind' is read as an empty cell, in 4 rows" in result.notes


@pytest.mark.parametrize(
    ("labels", "classes", "note"),
    [
        ([True, "TRUE", False, "false"], {"True": 4, "False": 4}, ""),
        (["False", "Misleading"] * 2, {"False": 4, "Misleading": 4}, "'False' is read as a class"),
    ],
)
def test_false_is_a_class_beside_true_or_as_a_word(tmp_path, labels, classes, note):
    result = Result(CLEAN.assign(kind=labels * 2), tmp_path)
    assert result.task.classes == classes
    assert note in result.notes


def test_rounded_ids_are_not_folded_into_one_product(tmp_path):
    with pytest.raises(InputError, match="rounded the ids"):
        Result(CLEAN.assign(sku=["2.1E+12"] * 4 + ["3.1E+12"] * 4), tmp_path)
