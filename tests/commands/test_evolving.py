"""Graphs with direction, weight and time, and graphs that grow, through the verbs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data, HeteroData

import mscgl
from tests.commands.cli import command
from tests.learning import TINY, TINY_ARGUMENTS
from tests.manual import commands
from tests.shops import store_bytes
from tests.traders import PERIODS, ratings, views

NETWORK = {
    "members": ["network"],
    "search": {"trials": 1, "finalists": 1, "ensemble": 1},
    "search.space": {
        "depth": 2,
        "width": 16,
        "fusion": "late",
        "residual": True,
        "norm": "none",
        "input_dropout": 0,
    },
    "search.space.correlation": "const",
    "search.space.aggregation": "mean",
    "search.space.activation": ["relu", "elu"],
    "search.space.self_path": True,
    "training": {"epochs": 60, "learning_rate": 0.03, "dropout": 0.05},
}


def learn(stream, folder, settings=TINY):
    return mscgl.learn(stream, folder, settings=settings, address="none", quiet=True)


def right(said, table):
    return np.mean(said["prediction"].to_numpy() == table["label"].to_numpy())


def test_the_guide(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (rated, tables), (items, log) = ratings(), views()
    rated.to_csv("ratings.csv", index=False)
    for period, table in tables.items():
        table.to_csv(f"{period}.csv", index=False)
        rated[rated["time"] < period].to_csv(f"before-{period}.csv", index=False)
    pd.concat([table.assign(since=period) for period, table in tables.items()]).to_csv("all.csv", index=False)
    items[:160].to_csv("items.csv", index=False)
    items[160:].drop(columns="label").to_csv("new-items.csv", index=False)
    log.to_csv("views.csv", index=False)
    for arguments in commands("docs/guide/evolving.md"):
        quickly = ["--address=none", *TINY_ARGUMENTS] * (arguments[0] == "learn")
        assert command(*arguments, *quickly) == 0, arguments
    shown = " ".join(capfd.readouterr().out.split())
    assert "its member trees builds on that of 2012-01" in shown
    assert "2012-07: 240 rows added, 0 corrected" in shown
    assert right(pd.read_csv("next.csv"), tables["2013-01"]) > 0.9
    assert right(pd.read_csv("filed.csv"), items[160:]) == 1
    assert right(mscgl.predict("shop-run", items[160:161][["id"]], interactions=log), items[160:161]) == 1
    (timed,) = mscgl.load("timed-run").results.measurements
    assert timed.accuracy > 90 and [rows for _, rows, _ in timed.over_time] == [240]
    assert "<th>2013-01-01</th>" in Path("timed-run/report.html").read_text()


def structured(case, nodes=500):
    random = np.random.default_rng(0)
    pairs = np.unique(random.integers(nodes, size=(2, 6 * nodes)), axis=1)
    weight, time = random.normal(size=pairs.shape[1]), random.random(pairs.shape[1])
    kind = random.integers(2, size=pairs.shape[1])

    def heard(values):
        return np.bincount(pairs[1], values, nodes) + np.bincount(pairs[0], values, nodes)

    y, details = {
        "direction": (np.bincount(pairs[1], minlength=nodes) > np.bincount(pairs[0], minlength=nodes), {}),
        "weight": (heard(weight) > 0, {"edge_weight": weight}),
        "kind": (heard(2.0 * kind - 1) > 0, {"edge_type": kind}),
        "time": (heard(1.0 * (time > 0.94)) > 0, {"edge_time": time}),
    }[case]
    return Data(x=random.normal(size=(nodes, 2)), edge_index=pairs, y=y, **details)


@pytest.mark.parametrize("case", ["direction", "weight", "kind", "time"])
@pytest.mark.parametrize("member", ["trees", "network"])
def test_a_label_that_only_one_trait_of_the_links_tells(tmp_path, case, member):
    traits = {"directions": case == "direction", "kinds": True, "weights": True, "decay": 0.04}
    settings = NETWORK | {"members": [member]} | {f"search.space.{name}": one for name, one in traits.items()}
    assert (
        learn([structured(case)], tmp_path, settings | {"data.directed": case == "direction"}).results.ap > 85
    )


def test_nothing_is_learned_from_links_after_a_rows_time(tmp_path):
    rated, tables = ratings(600)
    table = tables["2013-01"].assign(since=np.repeat(["2012-07-01", "2012-07-02", "2012-07-03"], 200))
    rated = rated[rated["time"] > "2012-07-04"]
    found = [
        learn(
            mscgl.import_table(table, tmp_path / f"{time}", time=time, edges=rated), tmp_path / f"run-{time}"
        ).results
        for time in (None, "since")
    ]
    assert found[0].measurements[0].balanced_accuracy > 95 > 62 > found[1].measurements[0].balanced_accuracy


def test_an_id_that_returns_later_is_no_correction(tmp_path):
    rated, tables = ratings()
    first, later = (tables[period].assign(since=period) for period in PERIODS[:2])
    run = learn(mscgl.import_table(first, tmp_path / "task", time="since", edges=rated), tmp_path / "run")
    assert run.evaluate(later, edges=rated).rows == 240
    (done,) = run.update(later, edges=rated)
    assert (done.added, done.corrected) == (240, 0)
    (done,) = run.update(later[:1].assign(label="other"), edges=rated)
    assert (done.added, done.corrected) == (0, 1)


def growing(share, name, flipped=False, labelled=slice(None), nodes=900, split=False):
    """Noisy features, and links that mostly stay in a class or, if flipped, leave it."""
    random = np.random.default_rng(0)
    y, pairs = random.integers(3, size=nodes), random.integers(nodes, size=(2, 30 * nodes))
    x = (np.eye(3)[y] @ random.normal(0, 0.07, (3, 220)) + random.normal(size=(nodes, 220))).astype(
        np.float32
    )
    size, step = round(share * nodes), (y[pairs[0]] - y[pairs[1]]) % 3
    kept = (pairs < size).all(axis=0) & (pairs[0] < pairs[1]) & ((step != 0) if flipped else (step == 0))
    labels = np.full(size, -1)
    labels[labelled] = y[:size][labelled]
    part = np.arange(size) % 4
    masks = {"train_mask": part < 2, "val_mask": part == 2, "test_mask": part == 3} if split else {}
    return Data(x=x[:size], y=labels, edge_index=pairs[:, kept], ids=np.arange(size), name=name, **masks)


@pytest.mark.parametrize("split", [False, True])
def test_a_later_snapshot_inherits_and_is_never_measured_on_what_that_has_learned(tmp_path, split, capfd):
    stream = [growing(share, name, split=split) for share, name in ((0.6, "may"), (1, "june"))]
    run = mscgl.learn(stream, tmp_path, settings=NETWORK, address="none")
    first, both = run.results.network_parameters
    assert both - first < first / 3 and run.results.accuracy[-1][-1] > 85
    assert "from may" in capfd.readouterr().out
    before, now = (run.store.rows(name) for name in ("may", "june"))
    learned = before.some(before.labels >= 0).by_id(now) >= 0
    assert learned.sum() == (405 if split else 540) and (now.parts[learned] == 1).all()


@pytest.mark.parametrize(("spoilt", "inherits"), [(3, True), (40, False)])
def test_a_users_test_set_loses_a_few_rows_at_most(tmp_path, spoilt, inherits, capfd):
    earlier, later = growing(0.6, "may", split=True), growing(1, "june", split=True)
    earlier.train_mask[3 : 4 * spoilt : 4], earlier.test_mask[3 : 4 * spoilt : 4] = True, False
    run = mscgl.learn([earlier, later], tmp_path, settings=NETWORK, address="none")
    shown = " ".join(capfd.readouterr().out.split())
    assert run.results.measurements[1].rows == 225 - spoilt * inherits
    assert ("left out of the test rows" in shown, "does not inherit from may" in shown) == (
        inherits,
        not inherits,
    )


def test_an_update_reaches_the_network_by_one_sparse_delta_and_no_other_task(tmp_path):
    other = growing(0.5, "other", nodes=901)
    run = learn(
        [growing(0.5, "task", labelled=slice(60)), other],
        tmp_path,
        NETWORK | {"store.rows": 4, "search.space.width": [16, 17]},
    )
    whole, unlabelled = growing(1, "task"), growing(1, "task", labelled=slice(0))

    def accuracy():
        return np.mean((run.predict(unlabelled)["prediction"].astype(int) == whole.y)[800:])

    before, others, depths = accuracy(), run.predict(other, probabilities=True), []
    for start in (60, 400):
        run.update(growing(1, "task", labelled=slice(start, start + 340)))
        manifest = run.store.manifest()
        blocks = [name for name in manifest.task("task").blocks if manifest.blocks[name].updated]
        depths.append([len(manifest.lineage(name)) for name in blocks])
    assert depths == [[2, 2], [2, 2]] and all(manifest.blocks[name].rows <= 8 for name in blocks)
    assert accuracy() > before + 0.03
    pd.testing.assert_frame_equal(run.predict(other, probabilities=True), others, check_exact=True)


def test_new_links_alone_are_taken_in_once_and_a_drift_is_named(tmp_path):
    run = learn([growing(1, "task", split=True)], tmp_path)
    flipped, before = growing(1, "task", flipped=True, split=True), store_bytes(run)
    assert run.update(growing(1, "task", split=True))[0].relinked == 0 and store_bytes(run) == before

    def accuracy():
        return np.mean((run.predict(flipped)["prediction"].astype(int) == flipped.y)[flipped.test_mask])

    lost = accuracy()
    (done,) = run.update(flipped)
    assert done.relinked > 600 and "the structure has drifted" in " ".join(done.notes)
    assert accuracy() > lost + 0.1
    before = store_bytes(run)
    assert run.update(flipped)[0].relinked == 0 and store_bytes(run) == before


def test_hetero_data_is_read_as_interactions(tmp_path):
    _, log = views()
    data = HeteroData()
    data["item"].y, data["item"].num_nodes = torch.arange(200) % 4, 200
    data["user"].num_nodes = 160
    data["user", "views", "item"].edge_index = torch.tensor(
        np.array([pd.factorize(log["user"])[0], log["item"]])
    )
    data["item", "rev_views", "user"].edge_index = data["user", "views", "item"].edge_index.flip(0)
    run = learn([data], tmp_path)
    data["item"].y[:] = -1
    assert run.results.ap == 100
    assert run.predict(data, "task-1")["prediction"].astype(int).tolist() == [0, 1, 2, 3] * 50
    data["user"].y = torch.zeros(160)
    with pytest.raises(mscgl.InputError, match="exactly one of the node types"):
        run.predict(data, "task-1")
