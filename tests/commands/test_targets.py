"""Paths, tags and numbers, alone and together, through every verb."""

import json
import shutil
import zlib

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

import mscgl
from mscgl import InputError, multitask
from mscgl.graphs.data.targets import Numbers, Paths, Tags
from mscgl.graphs.data.task import Source
from mscgl.graphs.encoders.settings import EncoderSettings
from mscgl.graphs.folders.reading import read_task
from mscgl.graphs.folders.settings import DataSettings
from mscgl.runs.answering import Answerer
from mscgl.runs.encoder_choice import RIVALS
from mscgl.serving.app import application
from mscgl.trainers.members.registry import MEMBERS

TREE = {
    "sencha": "Food > Tea > Green",
    "assam": "Food > Tea > Black",
    "arabica": "Food > Coffee > Beans",
    "spade": "Garden > Tools > Digging",
    "shears": "Garden > Tools > Cutting",
}
TAGS = {"bio": "organic", "xmas": "gift", "eco": "recycled", "deal": "sale"}
PRICES = dict(zip(TREE, (2, 5, 15, 60, 200), strict=True))
NO_ENCODER = {"encoders.text": "none"}
QUIETLY = {"address": "none", "quiet": True, "settings": NO_ENCODER}


def products(rows, seed=0):
    random, made = np.random.default_rng(seed), []
    for number in range(rows):
        kind, size = random.choice(list(TREE)), random.uniform(1, 4)
        marks = random.permutation(list(TAGS))[: random.integers(1, 4)]
        brand = "".join(random.choice(list("bcdfghklmnprst"), 7))
        made.append(
            {
                "id": f"{seed}-{number}",
                "title": " ".join([brand, kind, *marks]),
                "size": round(size, 2),
                "path": TREE[kind],
                "marks": ";".join(sorted(TAGS[mark] for mark in marks)),
                "price": round(PRICES[kind] * size * random.lognormal(0, 0.15), 2),
            }
        )
    return pd.DataFrame(made)


def learned(table, folder, settings=NO_ENCODER, **options):
    mscgl.import_table(table, folder / "stream", text="title", **options)
    return mscgl.learn(folder / "stream", folder / "run", **QUIETLY | {"settings": settings})


@pytest.fixture(scope="module")
def all_three(tmp_path_factory):
    options = {"label": "path", "levels": ">", "tags": "marks", "number": "price", "column": "size"}
    return learned(products(600), tmp_path_factory.mktemp("three"), **options)


@pytest.fixture
def run(all_three, tmp_path):
    return mscgl.load(shutil.copytree(all_three.folder, tmp_path / "run"))


def test_several_targets_share_one_split_and_one_row_of_answers(all_three):
    new = products(500, 1)
    said = all_three.predict(new[["id", "title", "size"]], accept=0.95)
    assert said["id"].tolist() == new["id"].tolist()
    assert (said["path:prediction"] == new["path"]).mean() > 0.98
    assert (said["marks:prediction"] == new["marks"]).mean() > 0.98
    assert np.abs(np.log(said["price:prediction"] / new["price"])).mean() < 0.16
    assert 0.85 < new["price"].between(said["price:low"], said["price:high"]).mean() < 0.96
    parts = [all_three.store.rows(task).parts for task in all_three.tasks]
    assert len(parts) == 3 and all(np.array_equal(one, parts[0]) for one in parts)
    assert {one.metric for one in all_three.results.measurements} == {"accuracy", "micro-F1", "R²"}
    page = (all_three.folder / "report.html").read_text()
    assert all(words in page for words in ("level 3: weighted F1", "macro-F1", "RMSE"))


def test_evaluate_and_serve_have_each_target(all_three):
    found = mscgl.evaluate(all_three.folder, products(200, 2)).tasks
    by_target = {name.rpartition(".")[2]: one for name, one in found.items()}
    assert by_target["path"].figures["level 1: accuracy"] >= by_target["path"].accuracy > 95
    assert by_target["marks"].accuracy > 95 and by_target["price"].accuracy > 85
    with TestClient(
        application(Answerer(all_three.folder, serving=True), None), "http://localhost"
    ) as client:
        asked = {"rows": [{"title": "bcdfghk assam bio", "size": 2}], "explain": True}
        (row,) = client.post("/predict", json=asked).json()["predictions"]
    assert (row["path:prediction"], row["marks:prediction"]) == (TREE["assam"], "organic")
    assert row["price:low"] < 10 < row["price:high"]
    assert "bio" in row["marks:why_words"] and "assam" in row["price:why_words"]


def test_an_update_brings_a_new_tag_and_corrects_another_with_no_old_rows(run):
    before, later = run.predict(products(200, 4)), products(120, 3)
    later.loc[:59, "title"] += " vegan"
    later.loc[:59, "marks"] += ";plant"
    done = {one.task.rpartition(".")[2]: one for one in run.update(later)}
    assert done["marks"].new_classes == ["plant"] and done["price"].added == 120
    assert not any(one.added or one.corrected for one in run.update(later))
    after = run.predict(products(200, 4))
    assert (after["marks:prediction"] == before["marks:prediction"]).mean() > 0.95
    assert np.abs(np.log(after["price:prediction"] / before["price:prediction"])).mean() < 0.1
    assert (
        run.predict(["other sencha vegan eco"], column := done["marks"].task)["prediction"][0]
        == "plant;recycled"
    )
    changed = (
        later[later["marks"].str.contains("plant")].head(1).assign(marks="gift;organic;plant;recycled;sale")
    )
    assert run.update(changed, column)[0].corrected == 1


def test_relabel_moves_a_subtree_and_renames_a_tag(run):
    tasks = {name.rpartition(".")[2]: name for name in run.tasks}
    assert not run.relabel(tasks["path"], "Food>Tea", "Drinks > Hot > Tea")
    run.relabel(tasks["marks"], "gift", "present")
    said = run.predict(["some assam xmas", "some arabica bio"])
    assert said["path:prediction"].tolist() == ["Drinks > Hot > Tea > Black", TREE["arabica"]]
    assert said["marks:prediction"][0] == "present"
    assert min(one.accuracy for one in run.evaluate(products(100, 5)).tasks.values()) > 80
    with pytest.raises(InputError, match="predicts a number"):
        run.relabel(tasks["price"], "1", "2")


def test_review_finds_wrong_tags_and_numbers(tmp_path):
    table = products(400)
    table.loc[7, "marks"] = "sale"
    table.loc[7, "title"] = "odd sencha bio xmas"
    table.loc[7, "price"] = 500
    run = learned(table, tmp_path, tags="marks", number="price", column="size")
    doubts = mscgl.review(run.folder, tmp_path / "stream", settings=NO_ENCODER)
    assert doubts.groupby("task")["id"].first().tolist() == ["0-7", "0-7"]


def test_a_path_is_filed_as_deep_as_is_safe_and_short_labels_do_not_hide_leaves(tmp_path):
    table = products(900)
    table["title"] = table["title"].str.replace("spade|shears", "tool", regex=True)
    table.loc[table["path"].str.contains("Tea") & (table.index % 5 < 3), "path"] = "Food>Tea"
    run = learned(table, tmp_path, label="path", levels=">")
    said = run.predict(["bcdfghk tool eco deal", "prstlmn sencha bio deal"], accept=0.95)
    assert said["accepted_path"].tolist() == ["Garden > Tools", "Food > Tea > Green"]
    assert said["accepted"].tolist() == [False, True]


@pytest.mark.parametrize(
    "spell",
    [
        lambda tags: tags.split(";"),
        lambda tags: tags.replace(";", ", "),
        lambda tags: tags.replace(";", "|"),
        lambda tags: json.dumps(tags.split(";")),
    ],
)
def test_tags_are_read_from_lists_and_from_any_usual_separator(tmp_path, spell):
    table = products(40)
    mscgl.import_table(table.assign(marks=table["marks"].map(spell)), tmp_path, text="title", tags="marks")
    (folder,) = (one for one in tmp_path.iterdir() if one.is_dir())
    assert list(read_task(folder, DataSettings(), 0).labels) == table["marks"].tolist()


def test_numbers_are_read_as_people_write_them_and_a_word_is_named(tmp_path):
    table = products(40)
    written = table.assign(price=table["price"].map(lambda price: f"{price:.2f} €".replace(".", ",")))
    folder = mscgl.import_table(written, tmp_path / "a", text="title", number="price").tasks[0].folder
    assert list(map(float, read_task(folder, DataSettings(), 0).labels)) == table["price"].tolist()
    written.loc[4, "price"] = "on request"
    with pytest.raises(InputError, match="row 5: 'on request' is not a number"):
        mscgl.import_table(written, tmp_path / "b", text="title", number="price")
    with pytest.raises(InputError, match="give the answer away"):
        mscgl.import_table(table, tmp_path / "c", text="title", label="path", number="price", column="price")


def linked_folder(folder, column):
    """Each node's target follows from its neighbours' features."""
    random = np.random.default_rng(0)
    x, pairs = (
        random.normal(size=(400, 3)),
        np.stack([np.arange(400).repeat(2), random.integers(400, size=800)]),
    )
    both = np.hstack([pairs, pairs[::-1]])
    near = pd.DataFrame(x[both[1]]).groupby(both[0]).mean().to_numpy()
    tags = [";".join(np.array(list("abc"))[(row > 0) | (row == row.max())]) for row in near]
    paths = [f"{a > 0} > {b > 0}" for a, b, _ in near]
    targets = {"number": near.sum(axis=1).round(3), "tags": tags, "label": paths}
    words = [" ".join(random.choice(list("abcdefgh"), 5)) + "\n\u2029\n" + f"word{at}" for at in range(400)]
    folder.mkdir()
    pd.DataFrame({"id": range(400), "text": words, column: targets[column]}).to_csv(
        folder / "nodes.csv", index=False
    )
    pd.DataFrame({"source": pairs[0], "target": pairs[1]}).to_csv(folder / "edges.csv", index=False)
    if folder.name == "users":
        log = {"source": random.integers(30, size=900), "target": random.integers(400, size=900)}
        pd.DataFrame(log).to_csv(folder / "interactions.csv", index=False)
    np.save(folder / "x.npy", x)
    return folder


@pytest.mark.parametrize("column", ["number", "tags"])
def test_a_network_learns_and_takes_in_each_target(tmp_path, column):
    folder = linked_folder(tmp_path / "task", column)
    space = {
        "depth": 1,
        "correlation": "const",
        "aggregation": "mean",
        "self_path": True,
        "norm": "none",
        "labels": False,
        "dropout": 0.05,
        "input_dropout": 0,
        "learning_rate": 0.01,
    }
    settings = NO_ENCODER | {
        "members": ["linear", "network"],
        "search": {"trials": 1, "finalists": 1, "space": space},
    }
    run = mscgl.learn(folder, tmp_path / "run", **QUIETLY | {"settings": settings})
    assert run.results.ap > 80 and run.store.manifest().tasks[0].card.contributions["linear"].alone < 70
    options = {"methods": "all", "seeds": 1, "settings": settings, "address": "none", "quiet": True}
    assert mscgl.compare(folder, tmp_path / "compared", **options).methods["mscgl"].ap.mean == pytest.approx(
        run.results.ap, abs=5
    )


@pytest.mark.parametrize("column", ["label", "number", "tags"])
def test_every_member_keeps_its_contract_on_every_target_that_it_declares(tmp_path, column):
    folder, settings = linked_folder(tmp_path / "users", column), NO_ENCODER | {"data.levels": ">"}
    kind = {"label": Paths, "number": Numbers, "tags": Tags}[column]
    members = [MEMBERS[name] for name in MEMBERS.own if issubclass(kind, MEMBERS[name].targets)]
    assert len(members) > 9
    for member in (one for one in members if not one.searched):
        mscgl.check_member(member, folder, settings)


@given(st.lists(st.floats(-1e9, 1e9).map(lambda one: round(one, 3)), min_size=2, max_size=300, unique=True))
def test_any_numbers_have_ordered_ranges_and_a_sure_answer_lies_in_its_own(numbers):
    labels = list(map(repr, numbers))
    target = Numbers(Numbers.outputs(labels))
    assert (np.diff(target.middles) > 0).all() and np.isfinite(target.places).all()
    assert (np.diff(target.encode(sorted(labels, key=float))[0]) >= 0).all()
    said = target.columns(np.eye(target.width), 0.05)
    assert (said["low"] <= said["prediction"]).all() and (said["prediction"] <= said["high"]).all()


def test_a_long_second_field_does_not_drown_the_first(tmp_path):
    table, random = products(500), np.random.default_rng(0)
    words = [*TREE, *(f"w{at}x" for at in range(200))]
    table["about"] = [" ".join(random.choice(words, 150)) for _ in range(500)]
    table["fabric"] = random.choice(["wool", "silk"], 500)
    table["about"] += " " + (table["fabric"] + " ") * 8
    mscgl.import_table(table, tmp_path / "stream", text=["title", "about"], label=["path", "fabric"])
    assert min(mscgl.learn(tmp_path / "stream", tmp_path / "run", **QUIETLY).results.accuracy[-1]) > 97


def test_a_pyg_graph_may_have_numbers_or_tags():
    x = np.random.default_rng(0).normal(size=(300, 3))
    tags = (x > 0) | (x == x.max(axis=1, keepdims=True))
    graphs = [
        Data(x=x, y=x.sum(axis=1), name="sum"),
        Data(x=x + 1, y=tags, class_names=[*"abc"], name="signs"),
    ]
    run = mscgl.learn(graphs, **QUIETLY | {"settings": {"members": ["linear"]}})
    assert [one.metric for one in run.results.measurements] == ["R²", "micro-F1"] and run.results.ap > 90


@pytest.mark.parametrize("telling", [0, 1])
def test_the_encoder_that_tells_the_classes_is_chosen_and_kept(tmp_path, monkeypatch, telling):
    names = [EncoderSettings().text, RIVALS["text"][0][0]]

    def encode(kind, source, items, device, precision):
        x = np.array([np.random.default_rng(zlib.crc32(one.encode())).normal(size=8) for one in items])
        x[:, :5] += (
            4
            * (source.encoder == names[telling])
            * np.array([[word in one for word in TREE] for one in items])
        )
        return x.astype(np.float16)

    monkeypatch.setenv("MSCGL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("mscgl.graphs.encoders.networks.encode", encode)
    monkeypatch.setattr(
        "mscgl.runs.encoder_choice.source_for",
        lambda _, settings: Source(encoder=settings.text, revision=settings.text),
    )
    table, options = (
        products(300).assign(task=["a", "b"] * 150),
        QUIETLY | {"settings": {}, "text": "title", "label": "path"},
    )
    tasks = mscgl.learn(table, tmp_path / "chosen", **options).store.manifest().tasks
    assert [task.card.sources["text"].encoder for task in tasks] == [names[telling]] * 2
    named = mscgl.learn(table, tmp_path / "named", **options | {"settings": {"encoders.text": names[0]}})
    assert named.store.manifest().tasks[0].card.sources["text"].encoder == names[0]


def molecules(count, seed):
    random = np.random.default_rng(seed)
    for at in range(count):
        size = int(random.integers(4, 9))
        x, kinds = random.normal(size=(size, 2)), random.integers(2, size=size - 1)
        edges, y = np.stack([np.arange(size - 1), np.arange(1, size)]), x[:, 0].mean() + 3 * kinds.mean()
        yield Data(
            x=x,
            edge_index=edges,
            edge_type=kinds,
            y=np.array([y]),
            node_y=2 * x[:, 1],
            num_nodes=size,
            split="test" if at % 4 == 0 else "train",
        )


def test_the_multitask_model_takes_pyg_graphs_with_numbers_kinds_and_a_split(tmp_path):
    options = {"settings": {"training.steps": 150, "members": 2}, "address": "none", "quiet": True}
    found = multitask.cv(list(molecules(200, 0)), tmp_path / "cv", **options)
    assert len(found.graph_accuracy) == 1 and min(*found.graph_accuracy, *found.node_accuracy) > 80
    assert "RMSE" in (tmp_path / "cv/report.html").read_text()
    new = list(molecules(100, 1))
    said = multitask.predict(
        multitask.fit(list(molecules(200, 0)), tmp_path / "model", **options), new
    ).graphs
    true = pd.Series([float(one.y[0]) for one in new])
    assert said["prediction"].corr(true) > 0.9 and true.between(said["low"], said["high"]).mean() > 0.75
