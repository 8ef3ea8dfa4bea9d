"""What a run remembers of a task's rows and settings when it is learned again, or beside others."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import mscgl
from mscgl.runs.monitor import Monitor
from mscgl.trainers.inference.predictor import Predictor
from tests.learning import TINY
from tests.shops import learn_shop, products
from tests.streams import write_stream, write_task, write_text_encoder

LINEAR = {"members": ["linear"]}


def learn(stream, run, settings=(), **options):
    return mscgl.learn(stream, run, settings=settings, address="none", quiet=True, **options)


def test_the_same_rows_under_another_name_or_learned_again_validate_no_better(tmp_path):
    first = write_task(tmp_path / "s/a", widths={"x": 200}, classes=4, nodes=200, signal=1.5, degree=0)
    shutil.copytree(first, tmp_path / "s/b")
    run = learn(tmp_path / "s", tmp_path / "run", TINY)
    alone, *accuracies = run.results.validation_accuracy
    run.forget("a", erase=True)
    shutil.rmtree(first)
    shutil.copytree(tmp_path / "s/b", tmp_path / "s/c")
    accuracies += learn(tmp_path / "s", run.folder, relearn="b").results.validation_accuracy
    assert max(accuracies) < alone + 10 < 80
    assert not any(block.parent for block in run.store.manifest().blocks.values())


@pytest.mark.parametrize("ids", ["sku", None])
def test_added_rows_move_no_old_row_between_splits(tmp_path, ids):
    old = products(9, only=["Mugs", "Pans"])
    run = learn_shop(tmp_path, old, id=ids)
    before = run.store.rows("Kitchen")
    grown = pd.concat([products(14, seed=1, only=["Mugs", "Pans"]), old])
    mscgl.import_table(
        grown, tmp_path / "shop", id=ids, task="department", label="kind", text="title", overwrite=True
    )
    after = learn(tmp_path / "shop", run.folder, relearn="Kitchen").store.rows("Kitchen")
    assert after.parts[after.by_content(before)].tolist() == before.parts.tolist()
    assert np.bincount(after.parts).tolist() == [0, 23, 12, 11]


@pytest.mark.parametrize(
    ("table", "loss"),
    [(products(only=["Mugs", "Pans"]), r"1 class \('Knives'\)"), (products(5), "most of its")],
)
def test_a_relearn_that_would_lose_classes_or_most_rows_needs_to_be_asked_for(run, tmp_path, table, loss):
    mscgl.import_table(table, tmp_path / "few", id="sku", task="department", label="kind", text="title")
    before = run.store.manifest()
    with pytest.raises(mscgl.InputError, match=f"would drop {loss}(?s:.*)mscgl update"):
        learn(tmp_path / "few", run.folder, relearn="Kitchen")
    assert run.store.manifest() == before
    assert (
        sum(
            learn(tmp_path / "few", run.folder, relearn="Kitchen", shrink=True)
            .store.manifest()
            .tasks[-1]
            .card.sizes
        )
        <= 60
    )


def test_a_task_is_always_read_as_it_was_learned(tmp_path):
    table = products(only=["Mugs", "Pans"]).rename(columns={"sku": "id", "kind": "label", "title": "text"})
    for name, rows in {"a": table.assign(other="?"), "b": table.rename(columns={"text": "other"})}.items():
        (tmp_path / "s" / name).mkdir(parents=True)
        rows.to_csv(tmp_path / "s" / name / "nodes.csv", index=False)
    run = learn(tmp_path / "s/a", tmp_path / "run", {"encoders.text": "none"})
    before = run.predict(tmp_path / "s/a")
    assert learn(tmp_path / "s", run.folder, {"data.columns.text": "other"}).results.accuracy[-1] == [
        100,
        100,
    ]
    pd.testing.assert_frame_equal(mscgl.predict(run.folder, tmp_path / "s/a"), before, check_exact=True)


def test_a_run_keeps_its_settings_and_a_search_may_be_steered_for_one_task(tmp_path):
    stream = write_stream(tmp_path / "s")
    learn(stream / "1-task", tmp_path / "run", TINY, seed=3)
    learn(stream / "2-task", tmp_path / "run")
    run = learn(stream, tmp_path / "run", {"search.trials": 1})
    assert run.results.trials == [3, 3, 1]
    assert [task.card.steering["search"]["trials"] for task in run.store.manifest().tasks] == [3, 3, 1]
    with pytest.raises(mscgl.InputError, match="seed was 3 and is now 4"):
        learn(stream, run.folder, seed=4)


def test_the_imports_encoder_is_used(tmp_path):
    encoder = str(write_text_encoder(tmp_path / "bert"))
    options = {"id": "sku", "label": "kind", "text": "title", "settings": {"encoders.text": encoder}}
    stream = mscgl.import_table(products(8), tmp_path / "shop", **options)
    assert (
        learn(stream, tmp_path / "run", LINEAR).store.manifest().tasks[0].card.sources["text"].encoder
        == encoder
    )


def test_a_relearn_of_two_that_was_cut_off_does_not_repeat_the_first(tmp_path, monkeypatch):
    stream, both = write_stream(tmp_path / "s", 2), ["1-task", "2-task"]
    run = learn(stream, tmp_path / "run", LINEAR)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Monitor, "on_commit", lambda *_: 1 / 0)
        learn(stream, run.folder, relearn=both)
    learn(stream, run.folder, relearn=both)
    assert [task.generation for task in run.store.manifest().tasks] == [3, 4]
    run.undo()
    assert [task.generation for task in run.store.manifest().tasks] == [1, 2]


def test_a_second_unnamed_graph_is_a_second_task(tmp_path):
    y = torch.arange(40) % 2
    graphs = [
        Data(x=torch.randn(40, 3, generator=torch.Generator().manual_seed(n)) + 4 * y[:, None], y=y)
        for n in (1, 2)
    ]
    assert [learn([graph], tmp_path, LINEAR).tasks for graph in (*graphs, graphs[0])][1:] == [
        ["task-1", "task-2"]
    ] * 2


def test_damage_to_a_learned_tasks_data_blocks_no_new_task(tmp_path, capfd):
    stream = write_stream(tmp_path / "s", 2)
    learn(stream / "1-task", tmp_path / "run", LINEAR)
    (stream / "1-task/text.npy").write_bytes(b"")
    assert learn(stream, tmp_path / "run").tasks == ["1-task", "2-task"]
    assert "1-task still answers as it was learned" in capfd.readouterr().err


def test_an_unchanged_task_is_not_run_again_and_its_figure_still_counts(tmp_path, monkeypatch):
    measured, measure = [], Predictor.measure
    monkeypatch.setattr(
        Predictor, "measure", lambda self, *more: measured.append(self.card.name) or measure(self, *more)
    )
    results = learn(write_stream(tmp_path / "s"), tmp_path / "run", LINEAR).results
    assert (measured, results.af) == (results.tasks, 0)


def test_a_mistyped_encoder_is_not_kept_for_the_next_command(tmp_path):
    for name in "ab":
        task = write_task(tmp_path / name, raw=["text"], seed=ord(name))
        with pytest.raises(mscgl.InputError, match="absent"):
            learn(
                task, tmp_path / "run", {"encoders.text": str(tmp_path / "absent"), "seed": 5 * (name == "a")}
            )
        run = learn(task, tmp_path / "run", {"encoders.text": "none"} if name == "a" else {})
    assert run.tasks == ["a", "b"]
