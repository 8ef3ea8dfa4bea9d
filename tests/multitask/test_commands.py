import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mscgl import multitask
from mscgl.base.errors import InputError
from mscgl.base.terminal import Terminal
from mscgl.graphs.collections.reading import read_dataset
from mscgl.multitask.settings import PRESETS
from tests.commands.cli import command
from tests.manual import blocks, commands
from tests.multitask.proteins import LEARNS, SMALL, make_parts, make_tables, write_tables, write_tu


def cv(data, out, overrides=SMALL, **options):
    return multitask.cv(data, out, settings=overrides, **{"folds": 2, "address": "none"} | options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    data = write_tables(folder / "data", make_tables())
    return multitask.fit(data, folder / "model", settings=LEARNS | {"members": 2})


def test_cv_learns_both_labels_and_records_each_fold(tmp_path):
    settings = [f"--set={key}={value}" for key, value in LEARNS.items()]
    options = f"--out={tmp_path / 'out'}", "--folds=2", "--address=none"
    assert command("multitask", "cv", write_tu(tmp_path / "data", 80), *options, *settings) == 0
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert len(results["node_accuracy"]) == len(results["graph_accuracy"]) == 2
    assert min(results["node_accuracy"] + results["graph_accuracy"]) > 90
    fold = json.loads((tmp_path / "out" / "folds" / "fold-1.json").read_text())
    assert np.sum(fold["confusion"]["graph"]) == 40 and len(fold["curves"]) == 20
    events = EventAccumulator(str(tmp_path / "out" / "tensorboard" / "fold-1" / "member-1")).Reload()
    shown = {f"{name}/{head}" for name in ("loss", "weight", "gradient_norm") for head in ("node", "graph")}
    assert shown <= set(events.Tags()["scalars"])


def test_shuffled_node_labels_give_chance(tmp_path):
    shuffled = np.random.default_rng(0).permutation(make_parts(80)["node_labels"])
    result = cv(write_tu(tmp_path / "data", 80, node_labels=shuffled), tmp_path / "out", LEARNS)
    assert np.mean(result.node_accuracy) < 58 and np.mean(result.graph_accuracy) > 90


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_no_attributes_and_no_node_labels(tmp_path, preset):
    result = cv(
        write_tu(tmp_path / "data", attributes=None, node_labels=None), tmp_path / "out", preset=preset
    )
    assert result.node_accuracy == [None, None] and None not in result.graph_accuracy


def test_cv_resumes_and_refuses_other_work(tmp_path):
    data, out = write_tu(tmp_path / "data"), tmp_path / "out"
    first = cv(data, out)
    kept, lost = out / "folds" / "fold-1.json", out / "folds" / "fold-2.json"
    written, curves = kept.stat().st_mtime_ns, json.loads(lost.read_text())["curves"]
    lost.unlink()
    assert cv(data, out) == first
    assert kept.stat().st_mtime_ns == written and json.loads(lost.read_text())["curves"] == curves
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        cv(data, out, seed=1)
    with pytest.raises(InputError, match="started with other data"):
        cv(write_tu(tmp_path / "other", seed=1), out)
    with pytest.raises(InputError, match="started with `multitask cv`"):
        multitask.fit(data, out, settings=SMALL)
    with pytest.raises(InputError, match="too few for 41 folds"):
        cv(data, tmp_path / "new", folds=41)
    with pytest.raises(InputError, match="needs node labels"):
        cv(write_tu(tmp_path / "bare", node_labels=None), tmp_path / "new", {"network.heads": "node"})


def test_a_model_labels_new_graphs_in_a_new_process_without_ray(model, tmp_path):
    tables = make_tables(seed=5)
    truth = tables["nodes"].sample(frac=1, random_state=0)
    tables["nodes"] = truth[["x2", "x1", "x0", "graph", "id"]]
    graph_labels = tables["graphs"].pop("label")
    program = "import sys; sys.modules['ray'] = None; from mscgl.cli import main; main()"
    arguments = [
        "multitask",
        "predict",
        model,
        write_tables(tmp_path / "new", tables),
        "--out",
        tmp_path / "out",
    ]
    ended = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")
    nodes, graphs = (pd.read_csv(tmp_path / "out" / f"{name}.csv", dtype=str) for name in ("nodes", "graphs"))
    assert nodes[["id", "graph"]].to_numpy().tolist() == truth[["id", "graph"]].to_numpy().tolist()
    assert (nodes["prediction"] == truth["label"].to_numpy()).mean() > 0.9
    assert (graphs["prediction"] == graph_labels).mean() > 0.9


def test_predict_takes_either_format_and_overwrites_only_predictions(model, tmp_path):
    tables, tu = write_tables(tmp_path / "tables", make_tables(seed=5)), write_tu(tmp_path / "tu", seed=5)
    by_name, by_position = (multitask.predict(model, data, tmp_path / "out") for data in (tables, tu))
    assert by_name.nodes["confidence"].equals(by_position.nodes["confidence"])
    before = (tables / "nodes.csv").read_bytes()
    for data in (tables, tu):
        with pytest.raises(InputError, match="choose another --out"):
            multitask.predict(model, data, tables)
    assert (tables / "nodes.csv").read_bytes() == before
    with pytest.raises(InputError, match="0 attributes, but the model was trained on 3"):
        multitask.predict(model, write_tu(tmp_path / "bare", attributes=None))


def test_a_missing_or_damaged_model(model, tmp_path):
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        multitask.predict(tmp_path, tmp_path)
    (tmp_path / "model.safetensors").write_bytes((model / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        multitask.predict(tmp_path, tmp_path)


def test_the_guide_runs_as_it_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "default", SMALL | {"training.epochs": 1, "kernel": 0})

    def without_ray(verb):
        return lambda *arguments, **options: verb(*arguments, **options | {"address": "none"})

    monkeypatch.setattr(multitask, "cv", without_ray(multitask.cv))
    monkeypatch.setattr(multitask, "fit", without_ray(multitask.fit))
    shutil.make_archive("ENZYMES", "zip", write_tu(tmp_path / "tu", 12))
    (tmp_path / "new-graphs").mkdir()
    (tmp_path / "new-graphs" / "nodes.csv").write_text("id,graph,x,y,z\n1,a,1,2,3\n2,a,0,1,0\n")
    for arguments in commands("docs/guide/multitask.md"):
        assert command(*arguments) == 0, arguments
    assert len(pd.read_csv("labelled/nodes.csv")) == 2
    shutil.rmtree("runs")
    exec(blocks("docs/guide/multitask.md", "python")[0].replace("trials=20", "trials=2"), {})
    assert len(pd.read_csv("runs/model/studies/model/trials.csv")) == 2
    (tmp_path / "new-graphs" / "nodes.csv").write_text(blocks("docs/guide/multitask.md", "csv")[0])
    assert read_dataset(tmp_path / "new-graphs").attribute_names == ("element=c", "element=o", "charge")


def test_the_decimal_option_settles_what_the_file_does_not(model, tmp_path, capsys):
    for name, value in (("grouped", '"2,500"'), ("plain", "2.5")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "nodes.csv").write_text(f"id,graph,x0,x1,x2\n1,a,{value},0,0\n")
    arguments = "multitask", "predict", model, tmp_path / "grouped", "--out", tmp_path / "out"
    assert command(*arguments) == 2 and "--decimal" in capsys.readouterr().err
    assert command(*arguments, "--decimal", ";") == 2
    assert command(*arguments, "--decimal", ",") == 0
    plain = multitask.predict(model, tmp_path / "plain").graphs
    assert pd.read_csv(tmp_path / "out" / "graphs.csv")["confidence"].equals(plain["confidence"])


@pytest.mark.ray
def test_ray_gives_what_one_process_does(local_ray, tmp_path):
    data = write_tu(tmp_path / "data")
    assert cv(data, tmp_path / "ray", address="local", workers=1) == cv(data, tmp_path / "here")


def test_tuned_cv_stopped_halfway_resumes(tmp_path, monkeypatch):
    data, out, said = write_tu(tmp_path / "data"), tmp_path / "out", []

    def say(self, line):
        if ", trial " in line:
            said.append(line.partition(":")[0])
            if len(said) == 2:
                raise RuntimeError("stopped")

    monkeypatch.setattr(Terminal, "say", say)
    with pytest.raises(RuntimeError, match="stopped"):
        cv(data, out, trials=2)
    result = cv(data, out, trials=2)
    assert sorted(said) == [f"fold-{fold}, trial {trial}" for fold in (1, 2) for trial in (0, 1)]
    for fold in ("fold-1", "fold-2"):
        trials = pd.read_csv(out / "studies" / fold / "trials.csv")
        assert trials["status"].tolist() == ["complete"] * 2
        used = json.loads((out / "folds" / f"{fold}.json").read_text())["parameters"]
        assert used["loss.alpha"] == pytest.approx(trials["loss.alpha"][trials["score"].idxmax()])
    assert None not in result.node_accuracy + result.graph_accuracy
    with pytest.raises(InputError, match="was tuned; give --trials again"):
        cv(data, out)


def test_measurements_are_refused_as_classes_and_unused_edge_columns_are_named(tmp_path):
    tables = make_tables()
    tables["graphs"]["label"] = np.random.default_rng(0).normal(-3, 2, 40).round(1)
    tables["edges"]["bond"] = "single"
    data = write_tables(tmp_path / "data", tables)
    assert "edges.csv: columns not used: 'bond'" in read_dataset(data).notes
    with pytest.raises(InputError, match="graphs: the labels look like measurements"):
        cv(data, tmp_path / "out")
