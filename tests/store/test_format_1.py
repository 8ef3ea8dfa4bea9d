"""A store that release 0.1.0 wrote from generated data. Every later release must open it: never rewrite it.

Its tasks use every correlation, aggregation and activation, both readings of the operators, the linear path
and its absence, decision offsets, and blocks whose first task was forgotten.
"""

from pathlib import Path

import pandas as pd
import pytest

import mscgl

FOLDER = Path(__file__).with_name("format_1")
TASKS = ["second", "third", "paper", "paper-again"]


def test_it_holds_its_tasks():
    run = mscgl.load(FOLDER / "run")
    run.store.verify()
    assert run.tasks == TASKS


@pytest.mark.parametrize("task", TASKS)
def test_it_predicts_as_it_did(task):
    predicted = mscgl.predict(FOLDER / "run", FOLDER / "graph", task, probabilities=True)
    expected = pd.read_csv(FOLDER / f"{task}.csv")
    pd.testing.assert_frame_equal(predicted, expected, check_dtype=False, check_exact=False, atol=1e-4)
