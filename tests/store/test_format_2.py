"""A store that release 0.2.0 wrote from generated data. Every later release must open it: never rewrite it.

Its tasks have every member, columns, kinds of link, a deep network, an update with a new class, and last a
merge that can be undone.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import mscgl

FOLDER = Path(__file__).with_name("format_2")
CLOSE = {"check_dtype": False, "check_exact": False, "atol": 1e-3}


@pytest.mark.parametrize("task", ["shop", "deep", "plain"])
def test_it_predicts_as_it_did(task):
    predicted = mscgl.predict(FOLDER / "run", FOLDER / "graph", task, probabilities=True, accept=0.7)
    pd.testing.assert_frame_equal(predicted, pd.read_csv(FOLDER / f"{task}.csv"), **CLOSE)


def test_it_chooses_tasks_as_it_did():
    predicted = mscgl.predict(FOLDER / "run", FOLDER / "graph", any_task=True, probabilities=True)
    pd.testing.assert_frame_equal(predicted, pd.read_csv(FOLDER / "any.csv"), **CLOSE)


def test_it_is_undone_and_takes_in_rows(tmp_path):
    run = mscgl.load(shutil.copytree(FOLDER / "run", tmp_path / "run"))
    run.store.verify()
    assert run.undo() == "relabel shop 'Mugs' 'Pans'"
    assert run.store.manifest().task("shop").card.classes == ("Knives", "Mugs", "Pans", "Kettles")
    assert [run.update(FOLDER / "graph", "shop")[0].added for _ in range(2)] == [20, 0]
