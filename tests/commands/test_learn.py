"""The verbs, on a real Ray and real files."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_multiplexer import EventMultiplexer
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from torch_geometric.data import Data

import mscgl
from tests.commands.cli import command
from tests.learning import TINY, TINY_ARGUMENTS
from tests.streams import write_encoders, write_stream, write_task

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("local_ray")]


@pytest.fixture(scope="module")
def first(tmp_path_factory, local_ray):
    """A stream of three tasks, of which the first was learned, alone and on one worker."""
    folder = tmp_path_factory.mktemp("with spaces")
    stream = write_stream(folder / "stream", [{}, {"classes": 3}, {"degree": 0}], nodes=120, signal=3)
    mscgl.learn(stream / "1-task", folder / "run", settings=TINY, workers=1, quiet=True)
    return folder


@pytest.fixture
def copy(first, tmp_path):
    """The stream and the run, moved to a folder of the test's own."""
    return [shutil.copytree(first / name, tmp_path / name) for name in ("stream", "run")]


def test_more_tasks_are_learned_after_the_first_ones_data_is_gone(first, copy, tmp_path, capfd):
    stream, run = copy
    task = first / "stream" / "1-task"
    command("predict", run, task, "--out", tmp_path / "before.csv")
    shutil.rmtree(stream / "1-task")
    assert command("learn", stream, "--out", run, *TINY_ARGUMENTS) == 0
    shown = capfd.readouterr()
    assert "Learning 2 tasks on this machine" in shown.out
    assert "average forgetting (AF) 0.0" in shown.out
    assert shown.err == ""

    without_ray = "import sys; sys.modules['ray'] = None; from mscgl.cli import main; main()"
    subprocess.run(
        [sys.executable, "-c", without_ray, "predict", run, task, "--out", tmp_path / "after.csv"], check=True
    )
    assert (tmp_path / "after.csv").read_bytes() == (tmp_path / "before.csv").read_bytes()

    results = json.loads((run / "results.json").read_text())
    (a,), (gone, b), (still_gone, b_again, c) = results["accuracy"]
    assert (results["tasks"], results["trials"]) == (["1-task", "2-task", "3-task"], [3, 3, 3])
    assert (gone, still_gone, b_again, results["af"]) == (None, None, b, 0)
    assert results["ap"] == pytest.approx((a + b + c) / 3)
    assert results["ap"] > 90
    assert all(np.diff(results["stored_parameters"]) < results["dense_parameters"][1:])

    logs = EventMultiplexer().AddRunsFromDirectory(str(run / "tensorboard")).Reload()
    assert [event.value for event in logs.Scalars("stream", "stream/stored_parameters")] == results[
        "stored_parameters"
    ]
    start = logs.SummaryMetadata("task 02 2-task/trial 002", "_hparams_/session_start_info").plugin_data
    row = HParamsPluginData.FromString(start.content).session_start_info.hparams
    assert sorted(row)[:3] == ["Origin", "Status", "Task"] and row["Task"].string_value == "2-task"
    assert {"accuracy/3-task", "stream/AP", "stream/AF"} <= set(logs.Runs()["stream"]["scalars"])
    assert [event.step for event in logs.Scalars("task 02 2-task/controller", "controller/entropy")] == [
        1,
        2,
        3,
    ]
    assert logs.Scalars("task 02 2-task/trial 000", "trial/validation_accuracy")[0].step == 5

    third = mscgl.predict(run, stream / "3-task")
    assert command("forget", run, "2-task") == 0
    assert "Its blocks stay, for 3-task" in capfd.readouterr().out
    assert json.loads((run / "results.json").read_text())["accuracy"] == [[a], [None, c]]
    pd.testing.assert_frame_equal(mscgl.predict(run, stream / "3-task"), third, check_exact=True)


def test_a_changed_task_is_reported_and_shuffled_test_labels_change_no_prediction(copy, capfd):
    stream, run = copy
    task = stream / "1-task"
    before, nodes = mscgl.predict(run, task), pd.read_csv(task / "nodes.csv")
    test = nodes["split"] == "test"
    nodes.loc[test, "label"] = np.random.default_rng(0).permutation(nodes.loc[test, "label"].tolist())
    nodes.to_csv(task / "nodes.csv", index=False)

    mscgl.learn(task, run, settings=TINY, quiet=True)
    assert "1-task has changed since it was learned" in capfd.readouterr().err
    assert mscgl.load(run).results.ap > 90

    (run / "trials.jsonl").unlink()  # or the second search would start from what the first one taught it
    assert mscgl.learn(task, run, settings=TINY, workers=1, relearn="1-task", quiet=True).results.ap < 75
    pd.testing.assert_frame_equal(mscgl.predict(run, task), before, check_exact=True)


def test_one_process_learns_what_one_worker_does(first, tmp_path):
    task = first / "stream" / "1-task"
    here = mscgl.learn(task, tmp_path / "run", settings=TINY, address="none", quiet=True)
    expected = mscgl.predict(first / "run", task, probabilities=True)
    pd.testing.assert_frame_equal(here.predict(task, probabilities=True), expected, check_exact=True)


def test_predict_labels_unseen_nodes_with_probabilities_and_embeddings(copy, tmp_path):
    new = write_task(tmp_path / "new", classes=["t1c0", "t1c1"], nodes=50, signal=3, labelled=False, seed=9)
    out, vectors = tmp_path / "out.csv", tmp_path / "vectors.npy"
    options = "--task", "1-task", "--probabilities", "--embeddings", vectors
    assert command("predict", copy[1], new, "--out", out, *options) == 0
    table = pd.read_csv(out)
    assert list(table) == ["id", "prediction", "confidence", "p(t1c0)", "p(t1c1)"]
    assert table["id"].tolist() == [f"n{i}" for i in range(50)]
    assert (table["prediction"] == ["t1c0", "t1c1"] * 25).mean() > 0.9
    assert (table["confidence"] == table.iloc[:, 3:].max(axis=1)).all()
    assert np.load(vectors).shape == (50, TINY["model.fusion"])


def test_predict_refuses_what_it_cannot_do_rightly(copy, tmp_path, capfd):
    stream, run = copy
    narrow, out = write_task(tmp_path / "narrow", widths={"text": 5, "image": 8}), tmp_path / "out.csv"
    for arguments, message in [
        ((run, narrow, "--out", out), "has no task 'narrow'. Name one with --task; it has 1-task"),
        (
            (run, narrow, "--out", out, "--task", "1-task"),
            "text.npy has 5 columns, but 1-task was learned with 12",
        ),
        ((run, stream / "1-task", "--out", stream / "1-task" / "nodes.csv"), "cannot write to"),
        ((stream, narrow, "--out", out), "is not a run folder"),
    ]:
        assert command("predict", *arguments) == 2
        assert message in capfd.readouterr().err
    assert not out.exists()


def test_a_resume_with_other_settings_names_the_difference(copy, capfd):
    stream, run = copy
    assert command("learn", stream, "--out", run, *TINY_ARGUMENTS, "--seed", "4", "--workers", "2") == 2
    assert capfd.readouterr().err.splitlines()[1:-1] == ["seed was 0 and is now 4"]


def test_a_commit_that_was_never_measured_is_measured_on_the_next_run(copy):
    stream, run = copy
    before = (run / "results.json").read_text()
    for name in ("results.json", "measurements.json"):
        (run / name).unlink()
    mscgl.learn(stream / "1-task", run, config=run / "config.yaml", quiet=True)
    assert (run / "results.json").read_text() == before


def test_raw_text_and_pictures_are_learned_and_predicted(tmp_path):
    settings = TINY | {"encoders": write_encoders(tmp_path), "search.trials": 1}
    task = write_task(tmp_path / "raw", raw=("text", "image"), split=False)
    run = mscgl.learn(task, tmp_path / "run", settings=settings, workers=1, quiet=True)
    new = write_task(tmp_path / "new", raw=("text", "image"), nodes=20, labelled=False, seed=1)
    assert (run.predict(new, "raw")["prediction"] == ["c0", "c1"] * 10).mean() > 0.9


def test_a_list_of_data_objects_is_a_stream(tmp_path):
    y = torch.arange(60) % 2
    data = Data(x=torch.randn(60, 5, generator=torch.Generator().manual_seed(0)) + 4 * y[:, None], y=y)
    run = mscgl.learn([data], tmp_path, settings=TINY | {"search.trials": 1}, workers=1, quiet=True)
    assert run.predict(data, "task-1")["prediction"].tolist() == ["0", "1"] * 30
