"""A store that release 0.3.0 wrote from generated data. Every later release must open it: never rewrite it.

A table's tasks have paths, tags and a number, text fields, trees, links with a direction, weights and times,
and an update with a new tag. A graph's has networks on a stem.
"""

import shutil
from pathlib import Path

import pandas as pd

import mscgl

FOLDER = Path(__file__).with_name("format_3")
CLOSE = {"check_dtype": False, "check_exact": False, "atol": 1e-3, "rtol": 1e-3}


def test_it_predicts_as_it_did():
    run = mscgl.load(FOLDER / "run")
    run.store.verify()
    table = run.predict(FOLDER / "rows.csv", "table", edges=FOLDER / "links.csv", accept=0.7)
    pd.testing.assert_frame_equal(table, pd.read_csv(FOLDER / "table.csv").fillna(""), **CLOSE)
    graph = run.predict(FOLDER / "graph", probabilities=True)
    pd.testing.assert_frame_equal(graph, pd.read_csv(FOLDER / "graph.csv"), **CLOSE)


def test_it_takes_in_rows_and_is_undone(tmp_path):
    run = mscgl.load(shutil.copytree(FOLDER / "run", tmp_path / "run"))
    rows = pd.read_csv(FOLDER / "rows.csv").assign(marks="gift;later", price=9.5)
    assert [one.added for one in run.update(rows, "table", edges=FOLDER / "links.csv")] == [12, 12]
    assert [run.undo().split()[0] for _ in range(3)] == ["update", "learn", "update"]
