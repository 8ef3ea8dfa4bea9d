"""One step from a table to a model, scikit-learn's estimators, and a network that leaves."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator
from torch_geometric.data import Data

import mscgl
from mscgl import InputError
from tests.commands.cli import command
from tests.commands.test_targets import NO_ENCODER, QUIETLY, products


def test_a_table_is_learned_in_one_step_without_what_gives_the_label_away(tmp_path, capsys):
    table = products(300).rename(columns={"id": "sku"}).drop(columns=["marks", "price"])
    table["kind"] = table["path"].str.split(" > ").str[-1]
    table["code"], table["shop"] = pd.factorize(table["kind"])[0] + 100, "ours"
    table.to_csv(path := tmp_path / "export.csv", index=False)
    options = [
        "--out",
        tmp_path / "run",
        "--label",
        "kind",
        "--address",
        "none",
        "--set",
        "encoders.text=none",
    ]
    assert command("learn", path, *options) == 0
    recipe = mscgl.load(tmp_path / "run").store.manifest().tasks[0].card.recipe
    assert (recipe["id"], recipe["text"], recipe["columns"]) == ("sku", ["title"], ["size"])
    assert capsys.readouterr().out.count("gives the answer away") == 2
    assert command("learn", path, *options) == 0 and "Nothing new" in capsys.readouterr().out
    assert not any("nodes" in file.name for file in (tmp_path / "run").rglob("*"))


def test_a_frame_needs_no_folder_and_a_missing_label_is_named():
    run, new = mscgl.learn(products(200)[["title", "path"]], label="path", **QUIETLY), products(50, 1)
    assert (run.predict(new)["prediction"] == new["path"]).mean() > 0.95
    folder, run = run.folder, None
    assert not folder.exists()
    with pytest.raises(InputError, match="name what to predict"):
        mscgl.learn(new, **QUIETLY)


def test_a_classifier_works_in_a_pipeline_learns_on_and_comes_back(tmp_path):
    table, model = products(240), mscgl.Classifier(text="title", settings=NO_ENCODER)
    table["y"] = table["path"].map(
        dict(zip(sorted(set(table["path"])), ["NULL", "1", "1.0", "a &amp; b", "z"], strict=True))
    )
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows[["title"]]), model)
    assert cross_val_score(pipeline, table, table["y"], cv=2).min() > 0.95
    old = table[table["y"] != "1"]
    model.fit(old[["title"]], old["y"]).partial_fit(table[["title"]], table["y"])
    assert model.score(table[["title"]], table["y"]) > 0.95
    for other in (pickle.loads(pickle.dumps(model)), mscgl.Classifier.load(model.save(tmp_path / "saved"))):
        assert other.classes_.tolist() == sorted(set(table["y"]))
        np.testing.assert_array_equal(
            other.predict_proba(table[["title"]]), model.predict_proba(table[["title"]])
        )


def test_a_regressor_proposes_its_inputs_and_gives_intervals():
    table, new = products(500), products(200, 1)
    model = mscgl.Regressor(settings=NO_ENCODER).fit(table[["title", "size"]], table["price"])
    low, high = model.predict_interval(new[["title", "size"]]).T
    assert model.score(new[["title", "size"]], new["price"]) > 0.85
    assert 0.8 < new["price"].between(low, high).mean() < 0.98


CHECKS = [
    pair
    for kind in (mscgl.Classifier, mscgl.Regressor)
    for pair in estimator_checks_generator(kind(settings={"members": ["features"]}))
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "check"), CHECKS, ids=[getattr(one, "func", one).__name__ for _, one in CHECKS]
)
def test_scikit_learns_own_checks(model, check):
    check(model)


def graph(nodes, seed, **more):
    random = np.random.default_rng(seed)
    x, pairs = random.normal(size=(nodes, 6)), random.integers(nodes, size=(2, 4 * nodes))
    pairs = np.hstack([pairs, pairs[:, :5]])
    details = {
        "edge_type": pairs.sum(axis=0) % 2,
        "edge_weight": np.cos(pairs[0]).astype("f4"),
        "edge_time": 1.0 * pairs[1],
    }
    y = (x[:, 0] > 0) + 2 * (x[:, 1] > 0)
    return Data(
        x=x.astype("f4"),
        edge_index=pairs,
        y=y,
        name="g",
        class_names=list("dcba"),
        **{name: details[name] for name in more},
    )


PLAIN = {"residual": True, "norm": "batch", "degree": True, "labels": True}
RELATED = {"kinds": True, "directions": True, "weights": True, "decay": 0.25}


@pytest.mark.parametrize(
    ("correlation", "aggregation", "space"),
    [("gcn", "max", PLAIN), ("mgat", "mlp", PLAIN), ("cos", "mean", RELATED), ("const", "sum", RELATED)],
)
def test_an_export_gives_the_networks_logits_on_any_graph(tmp_path, correlation, aggregation, space):
    further = dict.fromkeys(("edge_type", "edge_weight", "edge_time") if space is RELATED else ())
    space = space | {"correlation": correlation, "aggregation": aggregation, "depth": 2, "width": 16}
    settings = {
        "members": ["network"],
        "search": {"trials": 1, "finalists": 1, "components": 2, "space": space},
        "training.epochs": 5,
        "data.directed": bool(further),
    }
    run = mscgl.learn([graph(150, 0, **further)], tmp_path / "run", **QUIETLY | {"settings": settings})
    assert command("export", run.folder, "g", "--out", tmp_path / "g.pt2") == 0
    extra = {"mscgl.json": ""}
    program = torch.export.load(tmp_path / "g.pt2", extra_files=extra).module()
    assert json.loads(extra["mscgl.json"])["arguments"] == ["features", "edge_index", *further]
    for nodes in (3, 60):
        new = graph(nodes, 1, **further)
        del new.y
        given = [torch.tensor(new[name]) for name in ("edge_index", *further)]
        chances = program({"features": torch.tensor(new.x)}, *given).softmax(1)
        np.testing.assert_allclose(
            chances, run.predict(new, probabilities=True).filter(regex=r"^p\(").sort_index(axis=1), atol=3e-3
        )
    if aggregation == "max":
        script = (
            "import sys, torch; program = torch.export.load(sys.argv[1]).module();"
            "print(program({'features': torch.ones(1, 6)}, torch.empty(2, 0).long()).shape,"
            "'mscgl' in sys.modules)"
        )
        said = subprocess.run(
            [sys.executable, "-I", "-c", script, tmp_path / "g.pt2"], capture_output=True, text=True
        )
        assert said.stdout.strip() == "torch.Size([1, 4]) False", said.stderr


def test_a_task_with_no_network_says_how_to_get_one(tmp_path):
    run = mscgl.learn(products(60), text="title", label="path", **QUIETLY)
    with pytest.raises(InputError, match="--preset search"):
        run.export("table", tmp_path / "none.pt2")
