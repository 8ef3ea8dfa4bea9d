import re

import pandas as pd
import pytest

import mscgl
from tests.pictured_shop import products
from tests.streams import WORDS, write_task


def named(cell):
    return [re.sub(r" \+[\d.]+$", "", part) for part in cell.split("; ") if part]


@pytest.fixture(scope="module")
def rows():
    return products(40, seed=5).drop(columns=["kind", "photo"])


def test_the_telling_words_and_cells_weigh_most(pictured_shop, rows):
    table = mscgl.predict(pictured_shop.run, rows, explain=True)
    for at, row in table.iterrows():
        assert named(row.why_words)[0] in WORDS[at % 4]
        assert named(row.why_columns) == [f"brand=brand{at % 4}"]
    assert "similar" not in table
    pd.testing.assert_frame_equal(table[list(plain := mscgl.predict(pictured_shop.run, rows))], plain)


def test_known_rows_are_named_as_similar_and_as_neighbours(pictured_shop, rows):
    table = mscgl.predict(pictured_shop.run, rows, explain=True, known=pictured_shop.stream)
    known = mscgl.review(pictured_shop.run, pictured_shop.stream, all_rows=True)
    for row in table.itertuples():
        same = known[(known.task == row.task) & (known.label == row.prediction)]
        allowed = {f"{one} ({row.prediction})" for one in same.id}
        assert len(named(row.similar)) == 3 and set(named(row.similar)) <= allowed
        assert (
            named(row.why_neighbours) and {one for one in named(row.why_neighbours) if "(" in one} <= allowed
        )


def test_a_row_is_explained_the_same_in_any_batch_and_an_empty_one_by_nothing(pictured_shop, rows):
    rows = rows.drop(columns="range")
    rows.loc[20, ["title", "brand"]] = ""
    whole, part = (mscgl.predict(pictured_shop.run, some, explain=True) for some in (rows, rows[20:22]))
    assert part.why_words.map(named).tolist() == whole.why_words[20:22].map(named).tolist()
    assert part.loc[20, ["why_words", "why_columns", "why_neighbours"]].tolist() == [""] * 3


def test_neighbours_of_the_predicted_class_weigh_most_where_links_tell(tmp_path):
    folder = write_task(tmp_path / "task", nodes=300, classes=3, signal=0.3, degree=5)
    settings = {"members": ["linear", "links", "labels"]}
    table = mscgl.learn(folder, tmp_path / "run", settings=settings, address="none").predict(
        folder, explain=True
    )
    assert "why_words" not in table
    first = table.why_neighbours.str.extract(r"^n(\d+)")[0].dropna().astype(int)
    assert len(first) > 250
    assert (table.prediction[first.index] == "c" + (first % 3).astype(str)).mean() > 0.9
