"""A store that release 0.1.0 wrote from generated data. Every later release must open it: never rewrite it.

Its tasks use every correlation, aggregation and activation, both readings of the operators, the linear path
and its absence, decision offsets, and blocks whose first task was forgotten.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import mscgl
from tests.streams import write_task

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


def test_it_takes_a_further_task_and_still_predicts_and_reads_as_it_did(tmp_path):
    folder = shutil.copytree(FOLDER / "run", tmp_path / "run")
    task = write_task(tmp_path / "new", widths={"text": 6, "image": 4})
    settings = {"search.trials": 1, "data.columns.id": "id", "data.columns.source": "from"}
    run = mscgl.learn(task, folder, settings=settings, address="none", quiet=True)
    manifest = run.store.manifest()
    assert json.loads((folder / "store/manifest.json").read_text())["format"] == 3
    assert not any(manifest.blocks[block].parent for block in manifest.task("new").blocks)
    assert manifest.task("second").card.reading["columns"]["source"] == "source"
    run.relabel("new", "c0", "first")
    for name in TASKS:
        predicted, expected = (
            run.predict(FOLDER / "graph", name, probabilities=True),
            pd.read_csv(FOLDER / f"{name}.csv"),
        )
        pd.testing.assert_frame_equal(predicted, expected, check_dtype=False, check_exact=False, atol=1e-4)


def test_what_it_cannot_do_is_said(tmp_path):
    run = mscgl.load(shutil.copytree(FOLDER / "run", tmp_path / "run"))
    task = write_task(tmp_path / "new", widths={"text": 6, "image": 4})
    with pytest.raises(mscgl.InputError, match="second keeps no record of its rows"):
        run.update(task, "second")
    with pytest.raises(mscgl.InputError, match="second takes no part in choosing a task"):
        run.predict(task, any_task=True)
    assert not run.predict(task, "second", accept=0.9)["accepted"].any()
