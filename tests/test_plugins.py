"""Parts that are defined here, outside the package."""

import configparser
import functools
import json
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import torch

import mscgl
from mscgl import plugins
from mscgl.base.registry import REGISTERED, Registry
from mscgl.models.sparse import edge_dot
from mscgl.trainers.baselines.separate import Separate
from tests.manual import blocks
from tests.streams import write_task


class Centres(plugins.Member):
    """The distance to each class's mean."""

    @classmethod
    def reads(cls, graph):
        return "x" in graph.modalities

    @classmethod
    def fit(cls, task, source_models, trained):
        x, held = task.graph.modalities["x"].features, plugins.stacking_rows(task)
        eye = np.eye(len(task.classes))
        sums, counts = eye[trained.labels].T @ x[trained.nodes], np.bincount(trained.labels)[:, None]
        own = eye[held.labels][..., None]
        others = (sums - own * x[held.nodes, None]) / (counts - own)
        held_out = -np.square(x[held.nodes, None] - others).sum(axis=2)
        return plugins.Fit(plugins.Weights({"means": sums / counts}), held_out)

    def decision_function(self, context, rows):
        x = context.graph.modalities["x"].features
        return -np.square(x[rows, None] - self.arrays["means"]).sum(axis=2)


def agreement(inputs):
    probed = inputs.probed.tanh()
    return edge_dot(inputs.graph, probed[: inputs.graph.targets], probed)


class LastOptions:
    def __init__(self, space):
        self.space = space

    def ask(self, random):
        while True:
            yield {name: options.choices[-1] for name, options in self.space.items()}

    def tell(self, rewards):
        return {}


SETTINGS = {
    "members": ["centres", "network"],
    "training.epochs": 10,
    "search": {"trials": 2, "finalists": 1, "carry": False, "method": "last"},
    "search.space": {"correlation": ["agreement"], "activation": ["silu"], "depth": [1, 2], "width": [16]},
}


@pytest.fixture
def registered():
    plugins.member("centres")(Centres)
    plugins.correlation("agreement")(agreement)
    plugins.activation("silu")(functools.partial(torch.nn.functional.silu, inplace=False))
    plugins.searcher("last")(LastOptions)
    yield
    REGISTERED.clear()


@pytest.fixture
def task(tmp_path):
    return write_task(tmp_path / "task", widths={"x": 5}, signal=3)


@pytest.mark.usefixtures("registered")
@pytest.mark.parametrize("address", ["none", pytest.param("local", marks=pytest.mark.ray)])
def test_they_are_searched_stored_and_predicted(task, tmp_path, address):
    run = mscgl.learn(task, tmp_path / "run", settings=SETTINGS, address=address, workers=1, quiet=True)
    stored = run.store.load("task")
    assert stored.blend["weights.centres"].min() > 0
    assert "agreement/" in stored.card.architecture and "/silu" in stored.card.architecture
    trials = [json.loads(line) for line in (run.folder / "trials.jsonl").read_text().splitlines()]
    assert {trial["status"] for trial in trials} <= {"finished", "stopped"}
    assert run.predict(task)["prediction"].tolist() == ["c0", "c1"] * 40
    for kind, name in [("correlation", "agreement"), ("member", "centres")]:
        del REGISTERED[kind, name]
    with pytest.raises(mscgl.InputError, match=r"there is no (member 'centres'|correlation 'agreement')"):
        mscgl.load(run.folder).predict(task)
    assert mscgl.report(run.folder).exists()


@pytest.mark.parametrize(
    "setting",
    ["members=[mine]", "search.method=mine", "search.space.activation=mine", "search.space.correlation=mine"],
)
def test_a_missing_one_is_named_before_anything_is_written(task, tmp_path, setting):
    with pytest.raises(mscgl.InputError, match=r"there is no \w+ 'mine'"):
        mscgl.learn(task, tmp_path / "run", settings=[setting], address="none")
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("registered")
def test_a_baseline_is_compared(task, tmp_path):
    class First:
        stored, before_refit = 1, None

        def __init__(self, task):
            pass

        def scores(self, graph, nodes):
            return np.tile([1, 0], (len(nodes), 1))

    plugins.baseline("first")(lambda setup: Separate(First))
    found = mscgl.compare(task, tmp_path / "out", methods="first", seeds=1, address="none", quiet=True)
    assert found.methods["first"].runs[0].accuracy == [[50]]


def test_an_entry_point_is_found_and_a_broken_one_is_named(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mscgl.activations]\nsine = torch:sin\nbroken = absent:module\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry = Registry("activation", {})
    assert registry["sine"] is torch.sin
    with pytest.raises(mscgl.InputError, match="'broken', from absent:module"):
        registry["broken"]


@pytest.mark.parametrize("name", ["words", "none", "Mine", "a.b", "a/b", ""])
def test_a_name_must_be_free_and_plain(name):
    with pytest.raises(mscgl.InputError, match="a name of its own"):
        plugins.member(name)


class Leaking(Centres):
    @classmethod
    def fit(cls, task, source_models, trained):
        weights = super().fit(task, source_models, trained).weights
        return plugins.Fit(weights, np.eye(2)[plugins.stacking_rows(task).labels])


class Batched(Centres):
    def decision_function(self, context, rows):
        logits = super().decision_function(context, rows)
        return logits - logits.mean(axis=0)


class Stuck(Centres):
    def partial_fit(self, batch):
        return self.weights


@pytest.mark.parametrize(
    ("kind", "rule"), [(Leaking, "must not know"), (Batched, "its batch"), (Stuck, "new class")]
)
def test_check_member_names_the_broken_rule(task, kind, rule):
    mscgl.check_member(Centres, task)
    with pytest.raises(mscgl.InputError, match=rule):
        mscgl.check_member(kind, task)


@pytest.mark.ray
def test_the_guide_runs_as_a_script(tmp_path):
    write_task(tmp_path / "task", widths={"x": 5}, signal=3)
    (tmp_path / "mine.py").write_text("\n".join(blocks("docs/guide/extending.md", "python")))
    subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, check=True)
    assert "agreement/" in (tmp_path / "run" / "results.json").read_text()


def test_the_guides_entry_point_names_its_member(tmp_path, monkeypatch):
    groups = tomllib.loads(blocks("docs/guide/extending.md", "toml")[0])["project"]["entry-points"]
    (info := tmp_path / "my_package-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (parser := configparser.ConfigParser()).read_dict(groups)
    with (info / "entry_points.txt").open("w") as file:
        parser.write(file)
    (tmp_path / "my_package.py").write_text("class Centres: ...")
    monkeypatch.syspath_prepend(tmp_path)
    assert Registry("member", {})["centres"].__module__ == "my_package"
